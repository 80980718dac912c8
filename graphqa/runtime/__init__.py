"""Progress bars, devices and workers, and compiled loops: what any long job needs."""
