#include <malloc.h>

#include "kernels/devices.h"
#include "server/program.h"

int main(int argc, char** argv) {
  // Otherwise the heap shrinks after each long list of GEMMs, and faults its pages in for the next.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  return gemmd::server::run_program(argc, argv, gemmd::open_backend);
}
