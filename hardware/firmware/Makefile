# Needs Debian's gcc-avr, avr-libc and arduino-core-avr; to flash, avrdude.
PORT ?= /dev/ttyACM0
CAP_S ?= 125
ARDUINO ?= /usr/share/arduino/hardware/arduino/avr
BUILD ?= build

CORE := $(ARDUINO)/cores/arduino
CORE_SOURCES := hooks.c wiring.c wiring_digital.c main.cpp HardwareSerial.cpp HardwareSerial0.cpp \
	Print.cpp abi.cpp
CORE_OBJECTS := $(CORE_SOURCES:%=$(BUILD)/%.o)
FLAGS := -mmcu=atmega328p -DF_CPU=16000000L -DDECIMAL_DIG=__DECIMAL_DIG__ -Os -flto \
	-ffunction-sections -fdata-sections -I$(CORE) -I$(ARDUINO)/variants/standard
CXX_FLAGS := $(FLAGS) -std=gnu++11 -fno-exceptions -fno-threadsafe-statics

.PHONY: firmware flash

# Always rebuilt, so that a changed CAP_S cannot be missed.
firmware: $(CORE_OBJECTS)
	avr-g++ $(CXX_FLAGS) -Wall -Wextra -Werror -DCAP_S=$(CAP_S) -Wl,--gc-sections \
		$^ -x c++ lamps.ino -o $(BUILD)/lamps.elf
	avr-objcopy -O ihex -R .eeprom $(BUILD)/lamps.elf $(BUILD)/lamps.hex

flash: firmware
	avrdude -p atmega328p -c arduino -P $(PORT) -b 115200 -D -U flash:w:$(BUILD)/lamps.hex:i

$(BUILD)/%.c.o: $(CORE)/%.c | $(BUILD)
	@avr-gcc $(FLAGS) -c $< -o $@

$(BUILD)/%.cpp.o: $(CORE)/%.cpp | $(BUILD)
	@avr-g++ $(CXX_FLAGS) -c $< -o $@

$(CORE)/%:
	$(error The Arduino core is missing: install gcc-avr, avr-libc and arduino-core-avr)

$(BUILD):
	mkdir -p $@
