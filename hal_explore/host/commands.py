from hal_explore.interpreter.commands import *  # noqa: F403
