// Thermart's lamp controller for an Arduino Uno. The protocol is in docs/lamp-protocol.md.
//
// Times are compared as differences of unsigned milliseconds, which survive the clock's wrap.

#include <Arduino.h>
#include <avr/sleep.h>
#include <avr/wdt.h>
#include <util/crc16.h>

#ifndef CAP_S
#define CAP_S 125
#endif
static_assert(CAP_S > 0 && CAP_S <= 3600, "CAP_S is the cap on lamp time, from 1 to 3600 s");

// Outputs are active high. Both switches close to ground.
const uint8_t START_PIN = 2, STOP_PIN = 3;
const uint8_t LAMP_1_PIN = 8, LAMP_2_PIN = 9, MASTER_PIN = 10, BUZZER_PIN = 11, LED_PIN = 13;

const uint8_t VERSION = 1, MAX_LINE_LENGTH = 64;
const uint32_t MAX_LEASE_MS = 3000, CAP_MS = CAP_S * 1000UL, CAP_RESET_MS = 60000;
const uint32_t DEBOUNCE_MS = 30, MAX_PRESS_AGE_MS = 60000;

enum CutoffReason : uint8_t { NONE, LEASE_EXPIRED, INTERLOCK, CAP, RESET };

uint32_t nowMs;
uint8_t lampMask;
CutoffReason cutoffReason = RESET;
uint32_t leaseRemainingMs, onTimeMs, offTimeMs;
bool interlockOpen, alarmOn;
uint8_t pressCount;
uint32_t pressAgeMs = MAX_PRESS_AGE_MS;

void switchLamps(uint8_t mask) {
  lampMask = mask;
  digitalWrite(LAMP_1_PIN, mask & 1);
  digitalWrite(LAMP_2_PIN, mask & 2);
  digitalWrite(MASTER_PIN, mask != 0);
}

void endHeating(CutoffReason reason) {
  switchLamps(0);
  if (!cutoffReason) cutoffReason = reason;
}

// `startMs` is a reading of this clock, so a delayed request does not extend the lease.
void startLease(uint8_t mask, uint32_t startMs, uint32_t lengthMs) {
  uint32_t ageMs = nowMs - startMs;
  lengthMs = min(lengthMs, MAX_LEASE_MS);
  if (onTimeMs >= CAP_MS) {
    endHeating(CAP);
  } else if (ageMs >= lengthMs) {
    endHeating(LEASE_EXPIRED);
  } else {
    leaseRemainingMs = lengthMs - ageMs;
    switchLamps(mask);
  }
}

void updateLamps(uint32_t elapsedMs) {
  interlockOpen = digitalRead(STOP_PIN);
  if (interlockOpen) endHeating(INTERLOCK);
  if (lampMask) {
    offTimeMs = 0;
    onTimeMs += elapsedMs;
    leaseRemainingMs -= min(elapsedMs, leaseRemainingMs);
    if (onTimeMs >= CAP_MS) endHeating(CAP);
    if (!leaseRemainingMs) endHeating(LEASE_EXPIRED);
  } else {
    offTimeMs = min(offTimeMs + elapsedMs, CAP_RESET_MS);
    if (offTimeMs == CAP_RESET_MS) onTimeMs = 0;
  }
}

void updateButton(uint32_t elapsedMs) {
  // Assumed to be pressed at boot, so that a held or shorted button starts nothing.
  static bool isPressed = true;
  static uint32_t changedMs;
  pressAgeMs = min(pressAgeMs + elapsedMs, MAX_PRESS_AGE_MS);
  changedMs = !digitalRead(START_PIN) == isPressed ? 0 : changedMs + elapsedMs;
  if (changedMs < DEBOUNCE_MS) return;
  changedMs = 0;
  isPressed = !isPressed;
  if (isPressed) {
    pressCount++;
    pressAgeMs = 0;
  }
}

void updateIndicators() {
  uint16_t phase = nowMs & 1023;
  digitalWrite(LED_PIN, lampMask || (cutoffReason ? phase & 128 : phase < 32));
  digitalWrite(BUZZER_PIN, alarmOn && phase < 768);
}

// Writes the checksum of `text` as five characters, "*" first.
void formatChecksum(const char *text, char *output) {
  uint16_t crc = 0xFFFF;
  while (*text) crc = _crc_xmodem_update(crc, *text++);
  sprintf(output, "*%04X", crc);
}

void sendReport(uint32_t tag) {
  char line[MAX_LINE_LENGTH], checksum[6];
  snprintf(line, sizeof line, "%lu %u %lu %u %u %u %u %lu %u", tag, VERSION, nowMs, lampMask,
           cutoffReason, interlockOpen, pressCount, pressAgeMs, CAP_S);
  formatChecksum(line, checksum);
  Serial.print(line);
  Serial.print(checksum);
  Serial.print('\n');
}

bool parseNumber(const char *word, uint32_t &number) {
  if (!word || word[strspn(word, "0123456789")]) return false;
  uint64_t value = 0;
  while (*word && value <= UINT32_MAX) value = 10 * value + (*word++ - '0');
  number = value;
  return value <= UINT32_MAX;
}

void executeCommand(char *line) {
  char *separator = strrchr(line, '*'), checksum[6];
  if (!separator) return sendReport(0);
  *separator = 0;
  formatChecksum(line, checksum);
  if (strcmp(separator + 1, checksum + 1)) return sendReport(0);

  uint32_t tag, values[3];
  uint8_t valueCount = 0;
  if (!parseNumber(strtok(line, " "), tag)) return sendReport(0);
  const char *command = strtok(NULL, " ");
  if (!command) return sendReport(0);
  while (const char *word = strtok(NULL, " ")) {
    if (valueCount == 3 || !parseNumber(word, values[valueCount++])) return sendReport(0);
  }

  if (!strcmp(command, "OFF") && valueCount == 0) {
    switchLamps(0);
    sendReport(tag);
    cutoffReason = interlockOpen ? INTERLOCK : NONE;
    return;
  }
  if (!strcmp(command, "ON") && valueCount == 3 && values[0] <= 3) {
    if (!lampMask && !cutoffReason && values[0]) startLease(values[0], values[1], values[2]);
  } else if (!strcmp(command, "KEEP") && valueCount == 2) {
    if (lampMask) startLease(lampMask, values[0], values[1]);
  } else if (!strcmp(command, "ALARM") && valueCount == 1 && values[0] <= 1) {
    alarmOn = values[0];
  } else if (strcmp(command, "GET") || valueCount) {
    tag = 0;
  }
  sendReport(tag);
}

void receiveCharacter(char character) {
  static char line[MAX_LINE_LENGTH];
  static uint8_t length;
  if (character == '\r') return;
  if (character != '\n') {
    if (length < MAX_LINE_LENGTH) line[length++] = character;
    return;
  }
  if (length == MAX_LINE_LENGTH) {
    sendReport(0);
  } else if (length) {
    line[length] = 0;
    executeCommand(line);
  }
  length = 0;
}

void setup() {
  MCUSR = 0;
  wdt_enable(WDTO_250MS);
  const uint8_t outputs[] = {LAMP_1_PIN, LAMP_2_PIN, MASTER_PIN, BUZZER_PIN, LED_PIN};
  for (uint8_t pin : outputs) pinMode(pin, OUTPUT);
  pinMode(START_PIN, INPUT_PULLUP);
  pinMode(STOP_PIN, INPUT_PULLUP);
  Serial.begin(57600);
  set_sleep_mode(SLEEP_MODE_IDLE);
}

// One character per iteration, so that continuous input cannot delay the check of the lease.
void loop() {
  uint32_t elapsedMs = millis() - nowMs;
  nowMs += elapsedMs;
  // A stopped clock would make every lease endless, so only a running one resets the watchdog.
  if (elapsedMs) wdt_reset();
  updateLamps(elapsedMs);
  updateButton(elapsedMs);
  updateIndicators();
  if (Serial.available()) {
    receiveCharacter(Serial.read());
  } else {
    sleep_mode();
  }
}
