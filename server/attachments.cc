#include "server/attachments.h"

#include <random>

#include "kernels/stated_limits.h"
#include "proto/address.h"
#include "proto/unix_socket.h"

namespace gemmd::server {
namespace {

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::string answer_for(Holdings& holdings, Descriptor passed) {
  try {
    return fmt::format("{}\n", holdings.issue_ticket(std::move(passed)));
  } catch (const Error& error) {
    return refusal_line(error);
  }
}

Error too_many_attached() {
  return {ErrorCode::kResourceExhausted,
          fmt::format("the daemon takes {} attached clients; end one, or share one among threads",
                      kMaxAttachedClients)};
}

}  // namespace

Attachments::Attachments()
    : threads_(kMaxAttachedClients, refusal_line(too_many_attached()),
               [this](int socket) { serve(socket); }) {}

void Attachments::serve(int socket) {
  const std::string token = random_token();
  const auto holdings = std::make_shared<Holdings>(quotas_);
  std::unique_lock lock(mutex_);
  clients_[token] = holdings;
  lock.unlock();
  for (std::string line = token + '\n'; send_all(socket, line);) {
    char byte = 0;
    Descriptor passed;
    if (receive_some(socket, {&byte, 1}, &passed) == 0) {
      break;
    }
    line = answer_for(*holdings, std::move(passed));
  }
  lock.lock();  // It is let go before the holdings, whose buffers wait for a worker to close them.
  clients_.erase(token);
}

std::shared_ptr<Holdings> Attachments::find(const std::string& token) {
  const std::lock_guard lock(mutex_);
  const auto found = clients_.find(token);
  if (found == clients_.end()) {
    fail(ErrorCode::kPermissionDenied,
         "the metadata {} is {}; connect to the side socket for one, and keep that open", kTokenKey,
         token.empty() ? "missing" : "not that of an attached client");
  }
  return found->second;
}

void Attachments::describe(DaemonStatus& status) {
  const std::lock_guard lock(mutex_);
  status.clients = clients_.size();
  for (const auto& [token, holdings] : clients_) {
    holdings->describe(status);
  }
}

std::string refusal_line(const Error& error) {
  const bool is_denial = error.code() == ErrorCode::kPermissionDenied;
  return fmt::format("{}{}\n", is_denial ? kDenialPrefix : kRefusalPrefix, error.what());
}

}  // namespace gemmd::server
