"""Where a task runs and what bounds it: its own process, a meter of its work, and a watchdog for hangs."""
