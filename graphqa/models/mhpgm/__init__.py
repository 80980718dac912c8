"""MHPGM and NOIC (Bauer, Wang and Bansal, 2018), which write their answers."""
