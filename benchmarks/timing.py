"""What both sides of a benchmark share. It needs only the standard library."""

import json
import resource
import sys
import time

QUERIES = 200
PREDICTIONS = 200_000


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm(work):
    """The time of a second run."""
    work()
    return seconds(work)


def mean_time(ask, users):
    ask(users[0])
    return seconds(lambda: [ask(user) for user in users]) / len(users)


def serve_job(jobs):
    """Run the job named on the command line, and print its named times and the process's peak memory."""
    times = jobs[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(times | {"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}))
