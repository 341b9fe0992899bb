#include <algorithm>
#include <array>
#include <bit>

#include "proto/convert.h"

namespace gemmd {
namespace {

// The numbers are fixed by the gRPC protocol, and are spelt out so that clients need no gRPC
// header.
constexpr int kGrpcInternal = 13;
constexpr std::array<std::pair<ErrorCode, int>, 9> kGrpcCodes = {{
    {ErrorCode::kCancelled, 1},          // CANCELLED
    {ErrorCode::kInvalidArgument, 3},    // INVALID_ARGUMENT
    {ErrorCode::kNotFound, 5},           // NOT_FOUND
    {ErrorCode::kPermissionDenied, 7},   // PERMISSION_DENIED
    {ErrorCode::kResourceExhausted, 8},  // RESOURCE_EXHAUSTED
    {ErrorCode::kDeviceFault, 10},       // ABORTED
    {ErrorCode::kUnsupported, 12},       // UNIMPLEMENTED
    {ErrorCode::kInternal, kGrpcInternal},
    {ErrorCode::kUnavailable, 14},  // UNAVAILABLE
}};

// Stock clients drop a reply whose metadata passes 8 KiB, and escaping can triple a message.
constexpr size_t kMaxMessageBytes = 2000;

// The length of the UTF-8 character that starts the text, or 0 if none does.
size_t character_bytes(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeastForLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) {
    return 1;
  }
  if (length == 1 || length > 4 || length > text.size()) {
    return 0;
  }
  uint32_t point = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) {
      return 0;
    }
    point = point << 6 | (next & 0x3F);
  }
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point >= kLeastForLength[length] && point <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

int grpc_code_of(ErrorCode code) {
  const auto found = std::ranges::find(kGrpcCodes, code, &std::pair<ErrorCode, int>::first);
  return found == kGrpcCodes.end() ? kGrpcInternal : found->second;
}

ErrorCode error_code_of(int grpc_code) {
  const auto found = std::ranges::find(kGrpcCodes, grpc_code, &std::pair<ErrorCode, int>::second);
  return found == kGrpcCodes.end() ? ErrorCode::kInternal : found->first;
}

void to_wire(const Error& value, v1::Error& wire) {
  wire.set_code(grpc_code_of(value.code()));
  wire.set_message(valid_utf8(std::string(value.what()).substr(0, kMaxMessageBytes)));
}

Error from_wire(const v1::Error& wire) { return {error_code_of(wire.code()), wire.message()}; }

std::string valid_utf8(std::string text) {
  for (size_t at = 0; at < text.size();) {
    const size_t length = character_bytes(std::string_view(text).substr(at));
    if (length == 0) {
      text[at] = '?';
    }
    at += std::max<size_t>(length, 1);
  }
  return text;
}

}  // namespace gemmd
