// Runs the firmware under simavr with its UART on a terminal: harness ELF TERMINAL [paced]
//
// Simulated time passes while the UART is busy and on request, so a test on a loaded host is
// exact; "paced" follows the real clock instead. Commands on standard input, one a line:
//
//   run MS      advance the time          reset    assert the reset line
//   closed N    close these switches      hang     trap the program in an endless loop
//               (bits of port D)
//
// Each is answered by "ok MS". Every change of the output pins prints "pins MS PORTB".

#include <avr_uart.h>
#include <fcntl.h>
#include <poll.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DDRB = 0x24, PORTB = 0x25, PIND = 0x29, PORTD = 0x2B, SWITCHES = 0x0C, STOP_SWITCH = 0x08 };
enum { HZ = 16000000, SPARE_FLASH = 0x7000, REPLY_MS = 15 };

static avr_t *avr;
static int terminal, closed_switches = STOP_SWITCH;
static double now_ms;

static void transmit_byte(avr_irq_t *irq, uint32_t value, void *unused) {
  char character = value;
  if (write(terminal, &character, 1) < 0) return;  // Like a UART, this drops unread bytes.
}

static void skip_sleep(avr_t *avr, avr_cycle_count_t cycles) {}

static void run_for(double ms) {
  static int pins;
  for (double end_ms = now_ms + ms; now_ms < end_ms;) {
    // An open switch reads high only if the firmware has turned its pull-up on.
    avr->data[PIND] = avr->data[PORTD] & SWITCHES & ~closed_switches;
    avr_cycle_count_t start_cycle = avr->cycle;
    int state = avr_run(avr);
    if (state == cpu_Done || state == cpu_Crashed) exit(1);
    if (avr->cycle > start_cycle) now_ms += (avr->cycle - start_cycle) * 1e3 / HZ;
    int driven = avr->data[PORTB] & avr->data[DDRB];
    if (driven != pins) printf("pins %.3f %d\n", now_ms, pins = driven);
  }
}

static void execute_command(const char *command) {
  double ms;
  if (sscanf(command, "run %lf", &ms) == 1) {
    run_for(ms);
  } else if (!strcmp(command, "reset\n")) {
    avr_reset(avr);
  } else if (!strcmp(command, "hang\n")) {
    memcpy(avr->flash + SPARE_FLASH, "\xFF\xCF", 2);  // rjmp to itself
    while (!avr->sreg[S_I]) run_for(0.001);
    avr->pc = SPARE_FLASH;
  } else if (sscanf(command, "closed %d", &closed_switches) != 1) {
    exit(2);
  }
  printf("ok %.3f\n", now_ms);
}

static double get_real_time_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
  elf_firmware_t firmware = {0};
  if (argc < 3 || elf_read_firmware(argv[1], &firmware)) return 2;
  if ((terminal = open(argv[2], O_RDWR | O_NOCTTY | O_NONBLOCK)) < 0) return 2;
  int paced = argc > 3;
  setvbuf(stdout, NULL, _IOLBF, 0);

  firmware.frequency = HZ;
  avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr->sleep = skip_sleep;
  uint32_t no_console_or_sleep = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_console_or_sleep);
  avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, transmit_byte, NULL);

  double start_ms = get_real_time_ms();
  struct pollfd inputs[] = {{terminal, POLLIN}, {STDIN_FILENO, POLLIN}};
  while (poll(inputs, 2, paced ? 10 : -1) >= 0) {
    if (paced) run_for(get_real_time_ms() - start_ms - now_ms);
    char text[64];
    if (inputs[0].revents) {
      if (read(terminal, text, 1) == 1) {
        avr_raise_irq(uart + UART_IRQ_INPUT, (uint8_t)text[0]);
        static char previous = '\n';
        run_for(text[0] == '\n' && previous != '\n' ? REPLY_MS : 0.2);
        previous = text[0];
      } else {
        inputs[0].fd = -1;  // The terminal is disconnected.
      }
    } else if (inputs[1].revents) {
      if (!fgets(text, sizeof text, stdin)) return 0;
      execute_command(text);
    }
  }
  return 1;
}
