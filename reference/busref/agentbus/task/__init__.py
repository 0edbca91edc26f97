"""The reference Tasks. `busref.agentbus.task.tasks.Tasks` is their public face."""
