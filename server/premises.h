#pragma once

#include <filesystem>
#include <stdexcept>

#include "proto/address.h"
#include "proto/descriptor.h"

// The files that only one daemon may have. Their locks end with the process, however it dies.

namespace gemmd::server {

class AddressTaken : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws AddressTaken if another daemon holds it.
Descriptor lock_address(const Address& address);

// Throws an Error if another daemon holds it. Empty where no lock file can be made, since a cache
// that cannot be written is still served.
Descriptor lock_cache(const std::filesystem::path& cache_file);

// A socket that only its owner can reach, and that is removed on destruction.
class Listener {
 public:
  // Replaces a dead daemon's socket, but nothing else.
  explicit Listener(std::filesystem::path path);
  ~Listener();

  int get() const { return socket_.get(); }

  // Empty if it failed, or if the peer is another user.
  Descriptor accept();

 private:
  std::filesystem::path path_;
  Descriptor socket_;
};

}  // namespace gemmd::server
