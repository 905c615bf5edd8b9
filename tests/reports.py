"""What a report holds, without a browser."""

import base64
import gzip
import re


def data_of(path):
    """All of its answers, as JSON text."""
    blocks = re.findall(r'data-role="answers">([^<]*)<', path.read_text(encoding="utf-8"))
    return "".join(gzip.decompress(base64.b64decode(block)).decode() for block in blocks)
