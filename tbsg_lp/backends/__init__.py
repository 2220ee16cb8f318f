"""The only code that imports HiGHS and FLINT."""
