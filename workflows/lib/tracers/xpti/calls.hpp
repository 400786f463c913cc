// Names and the call tree. Both are capped, so memory does not grow with the length of a run.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

constexpr size_t max_names = 4096, max_name_length = 300, max_nodes = 8192, max_depth = 128;

// A name may be cut within a character, or hold a line break or the table's separator.
inline std::string printable(std::string_view name) {
  std::string text(name);
  std::replace_if(text.begin(), text.end(), [](char letter) { return letter < ' ' || letter > '~' || letter == '|'; }, '?');
  return text;
}

struct Name {
  std::string text;
  std::string json;  // The start of its events: `"name":…,"cat":…`.
  bool is_task = false;
  std::atomic<bool> ignore_next{false};
};

// Durations in nanoseconds.
struct Statistics {
  uint64_t calls = 0;
  int64_t total = 0, self = 0, min = INT64_MAX, max = 0;
  long double squares = 0;

  void add(const Statistics &other) {
    calls += other.calls, total += other.total, self += other.self, squares += other.squares;
    min = std::min(min, other.min), max = std::max(max, other.max);
  }
  void add(int64_t duration, int64_t self_time) {
    add({1, duration, self_time, duration, duration, static_cast<long double>(duration) * duration});
  }
  double mean() const { return static_cast<double>(total) / calls; }
  double deviation() const {
    const long double spread = squares - static_cast<long double>(total) * total / calls;
    return calls > 1 && spread > 0 ? std::sqrt(spread / (calls - 1)) : 0;
  }
};

struct Node {
  Statistics statistics;
  std::unordered_map<const Name *, std::unique_ptr<Node>> children;
};

struct CallTree {
  Node root;
  size_t size = 0;

  // Once the tree is full, calls along new paths count under `overflow`.
  Node &child(Node &parent, const Name *name, const Name *overflow) {
    if (const auto known = parent.children.find(name); known != parent.children.end()) return *known->second;
    auto &slot = size < max_nodes ? parent.children[name] : root.children[overflow];
    if (!slot) slot = std::make_unique<Node>(), ++size;
    return *slot;
  }

  void merge(Node &into, const Node &from, const Name *overflow) {
    for (const auto &[name, node] : from.children) {
      Node &target = child(into, name, overflow);
      target.statistics.add(node->statistics);
      merge(target, *node, overflow);
    }
  }
};
