"""What `parameters=` and `--parameters=` take."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias, cast

from hal_explore.errors import Error
from hal_explore.formats.parameter_files import read_index, write_safetensors
from hal_explore.paths import Writer, as_path
from hal_explore.runtime.parameters import (
    NO_PARAMETERS,
    MappedFile,
    Parameter,
    ParameterName,
    Parameters,
)
from hal_explore.runtime.views import as_view

GivenParameters: TypeAlias = Mapping[str, object] | str | os.PathLike[str] | Parameters | None


def open_parameters(given: GivenParameters) -> Parameters:
    """A scope has a file, a list of files, or arrays by name. An array alone serves any scope."""
    if given is None or isinstance(given, Parameters):
        return given or NO_PARAMETERS
    if not isinstance(given, Mapping):
        given = {"": as_path(given, 'write parameters={"scope": FILE}')}
    scopes, in_any_scope = dict[str, dict[str, Parameter]](), dict[str, Parameter]()
    files: list[MappedFile] = []
    for name, source in given.items():
        if isinstance(source, Mapping):
            arrays = cast(Mapping[str, object], source).items()
            scopes[name] = {
                key: _of_array(ParameterName(name, key), array) for key, array in arrays
            }
        elif isinstance(source, str | os.PathLike | list | tuple):
            paths = source if isinstance(source, list | tuple) else [source]  # pyright: ignore[reportUnknownVariableType]
            scopes[name] = _of_files(name, cast(Sequence[object], paths), files)
        else:
            in_any_scope[name] = _of_array(ParameterName("", name), source)
    return Parameters(scopes, in_any_scope, tuple(files))


def parameters_of_flags(flags: Iterable[str]) -> dict[str, list[str]]:
    """Each is `scope=file`, or a file of the anonymous scope, as for `iree-run-module`."""
    scopes: dict[str, list[str]] = {}
    for flag in flags:
        scope, path = flag.split("=", 1) if "=" in flag else ("", flag)
        scopes.setdefault(scope, []).append(path)
    return scopes


def _of_files(
    scope: str, paths: Sequence[object], opened: list[MappedFile]
) -> dict[str, Parameter]:
    found: dict[str, Parameter] = {}
    for path in paths:
        file, index = read_index(as_path(path, "a parameter's values go in a NumPy array"))
        opened.append(file)
        for key in index.keys() & found.keys():
            raise Error(
                f"the parameter {ParameterName(scope, key)} is in {path} and an earlier file"
            )
        found |= index
    return found


def _of_array(name: ParameterName, array: object) -> Parameter:
    try:
        view = as_view(array)
    except Error as error:
        raise Error(f"the parameter {name}: {error.message}", hint=error.hint) from None
    return Parameter(view.byte_length, lambda: view.buffer.data[: view.byte_length], view.type)


def parameter_files(
    parameters: Parameters, stem: Path
) -> Iterator[tuple[str | None, Path, Writer | None]]:
    """Each scope's files. Arrays get a new one whose name starts as `stem`, and that has a writer."""
    written = 0
    for scope, named in (*parameters.scopes.items(), (None, parameters.in_any_scope)):
        paths = {parameter.file.path: None for parameter in named.values() if parameter.file}
        yield from ((scope, path, None) for path in paths)
        if named and not paths:
            path = stem.with_name(f"{stem.name}.{written}.safetensors")
            yield scope, path, partial(write_safetensors, named)
            written += 1
