#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "gemmd/error.h"
#include "server/clock.h"

// What the daemon must do for itself about connections, since gRPC does not accept them.

namespace gemmd::server {

// Knows the sockets that gRPC has been given and has not closed, of which it tells nothing. One
// thread uses it.
class RpcConnections {
 public:
  // Throws kResourceExhausted at the limit.
  void add(int socket);

  // gRPC waits for ever to write to a full socket, even for a call that is cancelled, and even to
  // shut down. These end that wait.
  void cut_stalled(double patience_s);
  void cut_all();

 private:
  struct Known {
    ino_t inode = 0;  // A descriptor's number is used again, but a socket's inode is not.
    int unread_bytes = 0;
    Clock::time_point last_moved = Clock::now();
  };

  void forget_closed();

  std::map<int, Known> sockets_;
  Clock::time_point last_look_ = {};
};

// The HTTP/2 frames that turn a new connection away, for kPermissionDenied or kResourceExhausted.
std::string refusal_frames(const Error& error);

}  // namespace gemmd::server
