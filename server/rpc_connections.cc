#include "server/rpc_connections.h"

#include <sys/stat.h>

#include "kernels/fail.h"
#include "kernels/stated_limits.h"

namespace gemmd::server {
namespace {

// 0 if it is not an open socket.
ino_t socket_inode(int socket) {
  struct stat facts = {};
  return fstat(socket, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

std::string big_endian(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

// Of stream 0, with no flags. The length has three bytes, and the type one.
std::string http2_frame(uint8_t type, const std::string& payload) {
  return big_endian(payload.size() << 8 | type) + '\0' + big_endian(0) + payload;
}

}  // namespace

void RpcConnections::add(int socket) {
  inodes_.erase(socket);
  if (inodes_.size() >= kMaxConnections) {
    std::erase_if(inodes_, [](const auto& one) { return socket_inode(one.first) != one.second; });
  }
  if (inodes_.size() >= kMaxConnections) {
    fail(ErrorCode::kResourceExhausted, "the daemon takes {} connections; close some",
         kMaxConnections);
  }
  inodes_[socket] = socket_inode(socket);
}

std::string refusal_frames(const Error& error) {
  constexpr uint8_t kSettings = 4;
  constexpr uint8_t kGoAway = 7;
  // The gRPC protocol reads these as RESOURCE_EXHAUSTED and PERMISSION_DENIED.
  constexpr uint32_t kEnhanceYourCalm = 11;
  constexpr uint32_t kInadequateSecurity = 12;
  constexpr uint32_t kLastStream = 0;
  const uint32_t code =
      error.code() == ErrorCode::kPermissionDenied ? kInadequateSecurity : kEnhanceYourCalm;
  return http2_frame(kSettings, "") +
         http2_frame(kGoAway, big_endian(kLastStream) + big_endian(code) + error.what());
}

}  // namespace gemmd::server
