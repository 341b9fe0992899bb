#pragma once

#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "proto/convert.h"

// GEMMD_MIRROR(Type, GEMMD_FIELD(a), GEMMD_FIELD(b)) defines to_wire() and from_wire() for a struct
// whose fields have the same names in its message, so that the two cannot drift apart.

#define GEMMD_MIRROR(Type, ...)                                    \
  void to_wire(const Type& value, v1::Type& wire) { __VA_ARGS__; } \
  Type from_wire(const v1::Type& wire) {                           \
    Type value;                                                    \
    __VA_ARGS__;                                                   \
    return value;                                                  \
  }

#define GEMMD_FIELD(name)                                                                       \
  mirror::transfer(value.name, wire,                                                            \
                   mirror::Accessors{#name, [](auto& w) -> decltype(auto) { return w.name(); }, \
                                     [](auto& w) { return w.has_##name(); },                    \
                                     [](auto& w, auto x) { w.set_##name(std::move(x)); },       \
                                     [](auto& w) { return w.mutable_##name(); }})

namespace gemmd::mirror {

// A field has only some of these, and only those that are called are compiled.
template <class Get, class Has, class Set, class Mutate>
struct Accessors {
  const char* name;
  Get get;
  Has has;
  Set set;
  Mutate mutate;
};
template <class Get, class Has, class Set, class Mutate>
Accessors(const char*, Get, Has, Set, Mutate) -> Accessors<Get, Has, Set, Mutate>;

template <class Value, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

template <class Value, class Wire, class Field>
void write(const Value& value, Wire& wire, const Field& field) {
  if constexpr (kIs<Value, std::optional>) {
    if (value) {
      write(*value, wire, field);
    }
  } else if constexpr (std::is_enum_v<Value>) {
    field.set(wire, enum_to_wire<decltype(field.get(wire))>(value));
  } else if constexpr (std::is_arithmetic_v<Value>) {
    field.set(wire, value);
  } else if constexpr (std::is_same_v<Value, std::string>) {
    field.set(wire, valid_utf8(value));
  } else if constexpr (std::is_same_v<Value, Config>) {
    field.set(wire, valid_utf8(to_string(value)));
  } else if constexpr (kIs<Value, std::map>) {
    for (const auto& [key, text] : value) {
      (*field.mutate(wire))[key] = valid_utf8(text);
    }
  } else if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
    for (const std::string& text : value) {
      field.mutate(wire)->Add(valid_utf8(text));
    }
  } else if constexpr (kIs<Value, std::vector>) {
    for (const auto& item : value) {
      to_wire(item, *field.mutate(wire)->Add());
    }
  } else {
    to_wire(value, *field.mutate(wire));
  }
}

template <class Value, class Wire, class Field>
void read(Value& value, const Wire& wire, const Field& field) {
  const auto& given = field.get(wire);
  using Given = std::remove_cvref_t<decltype(given)>;
  if constexpr (kIs<Value, std::optional>) {
    if constexpr (std::is_enum_v<Given>) {
      if (given != 0) {
        read(value.emplace(), wire, field);
      }
    } else if (field.has(wire)) {
      if constexpr (std::is_arithmetic_v<Given>) {
        value = given;
      } else {
        value = from_wire(given);
      }
    }
  } else if constexpr (std::is_enum_v<Value>) {
    value = enum_from_wire(field.name, given, value);
  } else if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
    value = given;
  } else if constexpr (std::is_same_v<Value, Config>) {
    value = given.empty() ? Config{} : parse_config(given);
  } else if constexpr (kIs<Value, std::map> || std::is_same_v<Value, std::vector<std::string>>) {
    value = Value(given.begin(), given.end());
  } else if constexpr (kIs<Value, std::vector>) {
    for (const auto& item : given) {
      value.push_back(from_wire(item));
    }
  } else {
    value = from_wire(given);
  }
}

// Copies from whichever side is const.
template <class Value, class Wire, class Field>
void transfer(Value& value, Wire& wire, const Field& field) {
  if constexpr (std::is_const_v<Value>) {
    write(value, wire, field);
  } else {
    read(value, wire, field);
  }
}

}  // namespace gemmd::mirror
