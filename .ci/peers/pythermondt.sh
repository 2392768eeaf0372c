#!/usr/bin/env bash
# pyThermoNDT, which must open our HDF5 exports, in an environment that borrows the project's
# libraries. The NumPy that it pins has no wheel for this Python, so its other needs are listed.
peer=.venv/peers/pythermondt
.venv/bin/python -m venv --without-pip "$peer"
site='import sysconfig; print(sysconfig.get_path("purelib"))'
.venv/bin/python -c "$site" >"$("$peer/bin/python" -c "$site")/project.pth"
"$peer/bin/python" -m pip install --quiet --no-warn-conflicts --no-compile \
    azure-identity azure-storage-blob boto3 ipywidgets pydantic-settings pymatreader tqdm
"$peer/bin/python" -m pip install --quiet --no-deps pythermondt==0.3.8
