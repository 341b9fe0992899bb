#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "gemmd/error.h"

// What the daemon must do for itself about connections, since gRPC does not accept them.

namespace gemmd::server {

// Counts the sockets that gRPC has been given and has not closed, of which it tells nothing. One
// thread uses it.
class RpcConnections {
 public:
  // Throws kResourceExhausted at the limit.
  void add(int socket);

 private:
  std::map<int, ino_t>
      inodes_;  // A descriptor's number is used again, but a socket's inode is not.
};

// The HTTP/2 frames that turn a new connection away, for kPermissionDenied or kResourceExhausted.
std::string refusal_frames(const Error& error);

}  // namespace gemmd::server
