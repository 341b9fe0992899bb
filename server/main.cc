#include "kernels/devices.h"
#include "server/program.h"

int main(int argc, char** argv) {
  return gemmd::server::run_program(argc, argv, gemmd::open_backend);
}
