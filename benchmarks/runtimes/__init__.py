"""The same work, written for each library. `benchmarks/runtime.py` times them.

Each module has:
    STARTUP: a program that imports the library, defines one tool and calls it.
    threaded_call(function): an async callable that validates, and runs `function` in a thread.
    agent_run(functions, script): an async callable that plays a scripted model's turns, each a
        list of (tool name, arguments), and returns the number of tool results.
and may have:
    direct_call(function): a plain callable that validates and runs `function` in this thread.
"""
