from hal_explore.interpreter.scalars import *  # noqa: F403
