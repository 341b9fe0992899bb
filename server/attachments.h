#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "server/buffer.h"

namespace gemmd::server {

// What one attached client holds. Thread-safe.
class Holdings {
 public:
  // Keeps a descriptor from the side socket, and returns its ticket.
  uint64_t issue_ticket(Descriptor memfd);
  Descriptor redeem(uint64_t ticket);

  void add(std::shared_ptr<Buffer> buffer);
  // These throw kNotFound for a buffer that is not this client's.
  std::shared_ptr<Buffer> find(uint64_t id);
  void release(uint64_t id);

  void describe(DaemonStatus& status);

 private:
  std::mutex mutex_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, Descriptor> tickets_;
  std::unordered_map<uint64_t, std::shared_ptr<Buffer>> buffers_;
};

// The clients on the side socket, each served by a thread until it closes. Thread-safe.
class Attachments {
 public:
  // Disconnects them all.
  ~Attachments();

  void attach(Descriptor connection);

  // Throws kPermissionDenied unless the token is that of a client that is still attached.
  std::shared_ptr<Holdings> find(const std::string& token);

  void describe(DaemonStatus& status);

 private:
  struct Attached {
    int socket;
    std::shared_ptr<Holdings> holdings;
  };

  void serve(const Descriptor& connection, const std::string& token);

  std::mutex mutex_;
  std::condition_variable thread_ended_;
  std::map<std::string, Attached> clients_;
  int threads_ = 0;
};

}  // namespace gemmd::server
