#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <span>
#include <string_view>

#include "proto/descriptor.h"

// Unix stream sockets. None of these raises SIGPIPE, stops for a signal or survives an exec.

namespace gemmd {

// For the daemon's user alone. Throws an Error.
Descriptor listen_at(const std::filesystem::path& path);

// Empty, with errno set, if it cannot connect.
Descriptor connect_to(const std::filesystem::path& path);

// The user at the other end, as the kernel tells it.
uid_t peer_user(int socket);

// Whether this process deals with that user: itself, and root.
bool is_trusted(uid_t user);

// Sends all the bytes, with a copy of `passed` unless that is -1. False if the peer has gone.
bool send_all(int socket, std::string_view bytes, int passed = -1);

// Waits for at least one byte, and returns how many came, or 0 if the peer has gone. A descriptor
// that came with them goes to `passed`, or is closed if that is null.
size_t receive_some(int socket, std::span<char> into, Descriptor* passed = nullptr);

// Whether there is something to read, or the peer has gone, within the time.
bool is_readable(int socket, std::chrono::milliseconds wait = {});

}  // namespace gemmd
