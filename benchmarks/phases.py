"""One run with a clock on each phase, for latency.py: python phases.py command|python MODEL DATA.json OUT.csv EARLIER

It imports little before mcdsl does, so that the import is timed as a user meets it.
"""

import collections
import contextlib
import gc
import io
import json
import sys
import time

seconds = collections.Counter()


@contextlib.contextmanager
def clock(phase):
    started = time.perf_counter()
    yield
    seconds[phase] += time.perf_counter() - started


def clock_the_pipeline():
    """A result's own `timing` has the other phases."""
    import mcdsl.model

    phases = {"installed": "Import", "parse": "Parse", "read_file": "Read", "from_python": "Read"}
    for name, phase in (phases | {"build_graph": "Graph", "make_plan": "Plan"}).items():
        setattr(mcdsl.model, name, clock(phase)(getattr(mcdsl.model, name)))
    mcdsl.Result.write = clock("Write")(mcdsl.Result.write)


def through_command(model, data, out, earlier):
    gc.disable()  # as the command all but does, before its own imports
    with clock("Import"):
        from mcdsl.cli import main

        clock_the_pipeline()
    gc.enable()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(["run", model, "--data", data, "--draws", "1000", "--seed", "1", "--out", out, "--json"])
    return json.loads(output.getvalue())["timing"]


def through_python(model, data, out, earlier):
    """In a session that has already run the `earlier` model, and holds the data as arrays."""
    import numpy

    import mcdsl

    mcdsl.run(earlier, draws=10, seed=1).write(out)
    with open(data, encoding="utf-8") as file:
        arrays = {name: numpy.array(value) for name, value in json.load(file).items()}
    clock_the_pipeline()
    with clock("In all"):
        result = mcdsl.run(model, arrays, draws=1000, seed=1)
        result.write(out)
    return result.to_dict()["timing"]


if __name__ == "__main__":
    timing = {"command": through_command, "python": through_python}[sys.argv[1]](*sys.argv[2:])
    own = {
        "Compile": timing["compile_s"],
        "Warm-up": timing["warmup_s"] - seconds["Plan"],
        "Sample": timing["sampling_s"],
    }
    diagnose = timing["total_s"] - sum(own.values()) - seconds["Read"] - seconds["Graph"] - seconds["Plan"]
    print(json.dumps({**seconds, **own, "Diagnose": diagnose}))
