"""Opens a saved model, and has the commands that use one."""
