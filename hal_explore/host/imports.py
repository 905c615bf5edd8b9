from hal_explore.interpreter.values import HOST_DEVICE as HOST_DEVICE
