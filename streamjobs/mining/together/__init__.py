"""Mining many small windows as one."""
