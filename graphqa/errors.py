"""The error that stands for a user's mistake rather than a fault of the program."""

from pydantic import ValidationError


class GraphQAError(Exception):
    """Bad input. The message names the file, the place in it, the cause and what to do."""


class TooLarge(GraphQAError):
    """An example whose graph would be past a limit. `--skip-invalid` leaves it out."""


def first_problem(error: ValidationError) -> str:
    """The first thing pydantic objects to, as one line that names the field and its value."""
    problem = error.errors()[0]
    field = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "missing":
        return f"the field '{field}' is missing"
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    cause = problem["msg"][0].lower() + problem["msg"][1:]
    return f"'{field}' is {problem['input']!r:.60}: {cause}"
