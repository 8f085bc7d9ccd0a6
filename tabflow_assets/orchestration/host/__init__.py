"""The processes and threads of `tabflow up`."""
