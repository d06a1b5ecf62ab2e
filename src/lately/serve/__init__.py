"""The HTTP service.

`store` is the durable log, and a `view` is a model with the part of the log that it lacks. `service` keeps
the current view, and `refresh` folds it into the next model. `answers` words what a view says, for `api`.
"""
