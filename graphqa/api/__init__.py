"""What users call. The package exports these functions and classes at its top."""
