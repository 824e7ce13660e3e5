"""What bounds a verification: the meter of its cost, and the watchdog that notices a hang or a crash."""
