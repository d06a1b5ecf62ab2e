"""The HTTP service.

`store` is the durable log, and a `view` is a model with the part of the log that it lacks. `service` keeps
the current view, and `refresh` folds it into the next model. `answers` and `browsing` word what a view says,
for the routes in `reads` and `writes`, which `api` puts together.
"""
