#include "server/attachments.h"

#include <sys/socket.h>

#include <random>

#include "proto/address.h"
#include "proto/unix_socket.h"

namespace gemmd::server {
namespace {

// Each is an open file of the daemon's, so one client must not be able to use them all up.
constexpr size_t kMaxTickets = 256;
constexpr size_t kMaxBuffers = 16384;

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::string answer_for(Holdings& holdings, Descriptor passed) {
  try {
    return fmt::format("{}\n", holdings.issue_ticket(std::move(passed)));
  } catch (const Error& error) {
    return fmt::format("{}{}\n", kRefusalPrefix, error.what());
  }
}

}  // namespace

uint64_t Holdings::issue_ticket(Descriptor memfd) {
  if (!memfd) {
    reject("no descriptor came with that byte, or the daemon can open no more files");
  }
  const std::lock_guard lock(mutex_);
  if (tickets_.size() >= kMaxTickets) {
    fail(ErrorCode::kResourceExhausted, "{} tickets are unused; register them first", kMaxTickets);
  }
  tickets_[++last_ticket_] = std::move(memfd);
  return last_ticket_;
}

Descriptor Holdings::redeem(uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  auto entry = tickets_.extract(ticket);
  if (entry.empty()) {
    fail(ErrorCode::kNotFound, "this client has no ticket {}; each is good for one use", ticket);
  }
  return std::move(entry.mapped());
}

void Holdings::add(std::shared_ptr<Buffer> buffer) {
  const std::lock_guard lock(mutex_);
  if (buffers_.size() >= kMaxBuffers) {
    fail(ErrorCode::kResourceExhausted, "a client may hold {} buffers; use fewer and larger ones",
         kMaxBuffers);
  }
  const uint64_t id = buffer->id();
  buffers_.emplace(id, std::move(buffer));
}

std::shared_ptr<Buffer> Holdings::find(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = buffers_.find(id);
  if (found == buffers_.end()) {
    fail(ErrorCode::kNotFound, "this client has no buffer {}; it may have been released", id);
  }
  return found->second;
}

void Holdings::release(uint64_t id) {
  const std::shared_ptr<Buffer> last =
      find(id);  // Closing it waits for a worker, so not in a lock.
  const std::lock_guard lock(mutex_);
  buffers_.erase(id);
}

void Holdings::describe(DaemonStatus& status) {
  const std::lock_guard lock(mutex_);
  status.buffers += buffers_.size();
  for (const auto& [id, buffer] : buffers_) {
    status.buffer_bytes += buffer->size_bytes();
  }
}

Attachments::~Attachments() {
  std::unique_lock lock(mutex_);
  for (const auto& [token, client] : clients_) {
    shutdown(client.socket, SHUT_RDWR);
  }
  thread_ended_.wait(lock, [this] { return threads_ == 0; });
}

void Attachments::attach(Descriptor connection) {
  const std::string token = random_token();
  const int socket = connection.get();
  const std::lock_guard lock(mutex_);
  std::thread([this, token, owned = std::move(connection)] { serve(owned, token); }).detach();
  clients_[token] = {socket, std::make_shared<Holdings>()};
  ++threads_;
}

void Attachments::serve(const Descriptor& connection, const std::string& token) {
  std::shared_ptr<Holdings> holdings = find(token);
  for (std::string line = token + '\n'; send_all(connection.get(), line);) {
    char byte = 0;
    Descriptor passed;
    if (receive_some(connection.get(), {&byte, 1}, &passed) == 0) {
      break;
    }
    line = answer_for(*holdings, std::move(passed));
  }
  std::unique_lock lock(mutex_);
  clients_.erase(token);
  lock.unlock();
  holdings.reset();
  lock.lock();
  --threads_;
  thread_ended_.notify_all();
}

std::shared_ptr<Holdings> Attachments::find(const std::string& token) {
  const std::lock_guard lock(mutex_);
  const auto found = clients_.find(token);
  if (found == clients_.end()) {
    fail(ErrorCode::kPermissionDenied,
         "the metadata {} is {}; connect to the side socket for one, and keep that open", kTokenKey,
         token.empty() ? "missing" : "not that of an attached client");
  }
  return found->second.holdings;
}

void Attachments::describe(DaemonStatus& status) {
  const std::lock_guard lock(mutex_);
  status.clients = clients_.size();
  for (const auto& [token, client] : clients_) {
    client.holdings->describe(status);
  }
}

}  // namespace gemmd::server
