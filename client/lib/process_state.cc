#include "client/lib/process_state.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>

#include <atomic>
#include <set>

namespace gemmd::client {
namespace {

struct ProcessState {
  std::mutex mutex;
  std::set<int> sockets;
  std::atomic<uint64_t> forks = 0;
};

// Never destroyed, since a Client may be a static object.
ProcessState& process_state() {
  static auto* const state = new ProcessState;
  return *state;
}

void disconnect_child() {
  ProcessState& state = process_state();
  const Descriptor dead(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (const int number : state.sockets) {
    dup3(dead.get(), number, O_CLOEXEC);
  }
  ++state.forks;
  state.mutex.unlock();
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { process_state().mutex.lock(); }, [] { process_state().mutex.unlock(); }, disconnect_child);

}  // namespace

std::unique_lock<std::mutex> lock_state() { return std::unique_lock(process_state().mutex); }

uint64_t fork_depth() { return process_state().forks; }

Socket::Socket(Descriptor connection) : connection_(std::move(connection)) {
  const auto lock = lock_state();
  process_state().sockets.insert(get());
}

Socket::~Socket() {
  const auto lock = lock_state();
  process_state().sockets.erase(get());
  close(connection_.release());
}

}  // namespace gemmd::client
