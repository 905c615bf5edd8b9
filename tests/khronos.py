import subprocess
from functools import cache


@cache
def validate(code, version="1.2"):
    command = ["spirv-val", "--target-env", f"vulkan{version}", "-"]
    result = subprocess.run(command, input=code, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return code
