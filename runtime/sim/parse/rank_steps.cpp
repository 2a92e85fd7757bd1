// Orders a function's blocks so that each comes after those that lead to it, and a loop's exits after its whole body.
// Running the lowest rank first then rejoins diverged threads where hardware does, however the text is laid out.

#include <algorithm>
#include <numeric>

#include "runtime/sim/parse/kernel_builder.h"

namespace tw::sim {
namespace {

/// Deeper loops keep the order of the text, which only delays rejoining.
constexpr int kMaxLoopDepth = 32;

class BlockOrder {
 public:
  BlockOrder(std::span<Step> steps, uint32_t first) : steps_(steps), next_rank_(first) {
    std::vector<bool> starts(steps.size() + 1);
    starts[0] = true;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].kind == Step::Kind::Branch) starts[steps[i].target - first] = true;
      if (leaves(steps[i])) starts[i + 1] = true;
    }
    std::vector<uint32_t> block_of(steps.size());
    for (uint32_t i = 0; i < steps.size(); ++i) {
      if (starts[i]) blocks_.push_back({.begin = i});
      blocks_.back().end = i + 1;
      block_of[i] = static_cast<uint32_t>(blocks_.size() - 1);
    }
    for (Block& block : blocks_) {
      const Step& last = steps[block.end - 1];
      if (last.kind == Step::Kind::Branch) link(block_of[block.begin], block_of[last.target - first]);
      if ((last.guarded || !leaves(last)) && block.end < steps.size()) link(block_of[block.begin], block_of[block.end]);
    }
  }

  void rank_all() {
    std::vector<uint32_t> all(blocks_.size());
    std::iota(all.begin(), all.end(), 0);
    rank(all, 0);
  }

 private:
  struct Block {
    uint32_t begin = 0, end = 0;
    std::vector<uint32_t> successors, predecessors;
    bool is_open = false;
  };

  static bool leaves(const Step& step) {
    return step.kind == Step::Kind::Branch || step.kind == Step::Kind::Return || step.kind == Step::Kind::Exit;
  }

  void link(uint32_t from, uint32_t to) {
    blocks_[from].successors.push_back(to);
    blocks_[to].predecessors.push_back(from);
  }

  /// Appends the open blocks that `root` reaches in post-order, and closes them.
  void search(uint32_t root, std::vector<uint32_t> Block::* edges, std::vector<uint32_t>& found) {
    if (!std::exchange(blocks_[root].is_open, false)) return;
    std::vector<std::pair<uint32_t, size_t>> stack = {{root, 0}};
    while (!stack.empty()) {
      auto& [block, edge] = stack.back();
      if (edge == (blocks_[block].*edges).size()) {
        found.push_back(block);
        stack.pop_back();
      } else if (uint32_t next = (blocks_[block].*edges)[edge++]; std::exchange(blocks_[next].is_open, false)) {
        stack.emplace_back(next, 0);
      }
    }
  }

  /// Kosaraju's algorithm gives the strongly connected parts in topological order, each with its head last.
  void rank(const std::vector<uint32_t>& region, int depth) {
    std::vector<uint32_t> finished;
    for (uint32_t block : region) blocks_[block].is_open = true;
    for (uint32_t block : region) search(block, &Block::successors, finished);
    std::vector<std::vector<uint32_t>> parts;
    for (uint32_t block : region) blocks_[block].is_open = true;
    for (auto block = finished.rbegin(); block != finished.rend(); ++block)
      if (blocks_[*block].is_open) search(*block, &Block::predecessors, parts.emplace_back());

    for (std::vector<uint32_t>& part : parts) {
      rank_block(part.back());
      part.pop_back();
      std::ranges::sort(part);
      if (depth == kMaxLoopDepth) {
        for (uint32_t block : part) rank_block(block);
      } else if (!part.empty()) {
        rank(part, depth + 1);
      }
    }
  }

  void rank_block(uint32_t block) {
    for (uint32_t i = blocks_[block].begin; i < blocks_[block].end; ++i) steps_[i].rank = next_rank_++;
  }

  std::span<Step> steps_;
  std::vector<Block> blocks_;
  uint32_t next_rank_;
};

}  // namespace

void rank_steps(std::span<Step> steps, uint32_t first) { BlockOrder(steps, first).rank_all(); }

}  // namespace tw::sim
