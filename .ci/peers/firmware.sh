# The Uno's compiler and core, and the simulator that runs the firmware.
apt-get install -y -qq --no-install-recommends \
    gcc libc6-dev gcc-avr avr-libc arduino-core-avr libsimavr-dev libelf-dev
