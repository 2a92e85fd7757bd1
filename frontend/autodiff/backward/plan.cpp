// Decides where each gradient is summed, and puts the steps of a backward launch in order.
//
// A load that only one program makes has its gradient stored. Where programs share an input, each has a slot for its
// partial sums, and a last kernel adds the slots in order. To keep the slots few, a program then loops over many
// points of the forward grid.
#include <bit>
#include <map>
#include <numeric>

#include "frontend/autodiff/backward/contractions.h"
#include "frontend/autodiff/backward/outputs.h"
#include "frontend/autodiff/backward/retile.h"
#include "frontend/autodiff/backward/stage_kernel.h"

namespace tw::autodiff {
namespace {

/// An input's slots may have this many elements, or twice as many as all the views have.
constexpr int64_t kLeastSlotBudget = int64_t{1} << 24;

/// The elements of a tile in the backward pass of an epilogue: if it repeats the matmul, and if not.
constexpr int64_t kMatmulTile = int64_t{128} * 128, kEpilogueTile = 4096;

int64_t elements_of(const Operand& view) {
  return std::accumulate(view.sizes().begin(), view.sizes().end(), int64_t{1}, std::multiplies());
}

/// A stage, with the destination of each input that it loads.
struct Part {
  Stage stage;
  Schedule schedule;
  std::vector<Destination> destinations;
};

class Planner {
 public:
  explicit Planner(const Request& request) : forward_(request), positions_(forward_.positions) {
    int64_t elements = 0;
    for (const Operand& operand : request.operands.first(given())) elements += elements_of(operand);
    budget_ = std::max(kLeastSlotBudget, 2 * elements);
  }

  Plan run() {
    const Grid& grid = forward_.request.grid;
    if (grid.x > 0 && grid.y > 0 && grid.z > 0) {
      check_outputs(forward_);
      forward_.saved_stores = readable_stores(forward_);
      plan_stages();
    }
    std::vector<Step>& steps = forward_.plan.steps;
    for (const Value pointer : active_pointers(forward_))
      if (const int input = *forward_.operand_of(pointer); !is_written_.contains(input))
        add_sum(clears_, {*forward_.gradient_of(input)});
    steps.insert(steps.begin(), clears_.begin(), clears_.end());
    llvm::append_range(steps, sums_);
    for (const Value word : positions_.consulted)
      if (const int index = *forward_.operand_of(word); index < given() && forward_.operands[index].value.rank == 0)
        forward_.plan.consulted.emplace_back(index, forward_.operands[index].value.bits);
    forward_.plan.operands.assign(forward_.operands.begin() + 2 * given(), forward_.operands.end());
    return std::move(forward_.plan);
  }

 private:
  int given() const { return static_cast<int>(forward_.request.operands.size() / 2); }

  void plan_stages() {
    std::vector<Contraction> contractions = extract_contractions(forward_);
    if (!contractions.empty()) shrink_tile(contractions[0].accumulator);
    Part main = part_for(forward_.main);
    std::map<const Factor*, Part> prologues;
    std::vector<Part*> parts{&main};
    const auto factors_of = [](const Contraction& each) { return std::array{&each.lhs, &each.rhs}; };
    for (const Contraction& each : contractions) {
      for (const Factor* factor : factors_of(each)) {
        if (!factor->is_active) continue;
        // Until it is known to need an array of its own, the gradient has the operand's place.
        forward_.set_gradient(factor->scratch.array, factor->scratch.array);
        forward_.plan.outputs.push_back(factor->scratch.array);
        parts.push_back(&prologues.emplace(factor, part_for(factor->prologue)).first->second);
      }
    }
    for (Part* part : parts)
      for (Destination& destination : part->destinations)
        by_input_[destination.loads[0].operand].push_back({part, &destination});

    // A matmul that gives all of an argument's gradient stores it there.
    llvm::DenseSet<const Factor*> is_direct;
    for (const auto& [factor, part] : prologues)
      if (factor->is_argument() && by_input_[factor->values.array].size() == 1) is_direct.insert(factor);
    for (const Factor* factor : is_direct) by_input_.erase(factor->values.array);
    for (const auto& [input, users] : by_input_) place_gradient(input, users);

    launch_backward(main);
    for (const Contraction& each : contractions) {
      for (const Factor* factor : factors_of(each)) {
        if (!factor->is_active) continue;
        const Factor& other = factor == &each.lhs ? each.rhs : each.lhs;
        if (!other.is_argument()) forward_.plan.steps.emplace_back(forward_kernel(forward_, other.prologue));
        const Matrices result = matmul_result(*factor, is_direct.contains(factor));
        multiply(factor == &each.lhs ? MatmulStep{result, each.gradient, other.values.transposed(), each.is_tf32}
                                     : MatmulStep{result, other.values.transposed(), each.gradient, each.is_tf32});
        if (!is_direct.contains(factor)) launch_backward(prologues.at(factor));
      }
    }
  }

  /// Whole rows keep the accesses wide, and a square tile keeps a matmul fast.
  void shrink_tile(Value accumulator) {
    const bool has_dot = survey_of(forward_, forward_.main).has_dot;
    const int64_t rows = shape_of(accumulator)[0], cols = shape_of(accumulator)[1];
    const auto parts =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(rows * cols, has_dot ? kMatmulTile : kEpilogueTile)));
    const int dim = has_dot && cols > rows ? 1 : 0;
    if (parts > 1 && !retile(forward_, forward_.main, accumulator, dim, parts))
      retile(forward_, forward_.main, accumulator, 1 - dim, parts);
  }

  Matrices matmul_result(const Factor& factor, bool is_direct) {
    Matrices result = is_direct ? factor.values : factor.scratch;
    if (is_direct) {
      is_written_.insert(result.array);
    } else {
      forward_.set_gradient(result.array, forward_.add_scratch(sum_type(result.array), result.sizes));
    }
    result.array = *forward_.gradient_of(result.array);
    return result;
  }

  /// What lies past the end of an operand is 0, so the matmul covers just what all three have.
  void multiply(MatmulStep step) {
    auto &c = step.c.sizes, &a = step.a.sizes, &b = step.b.sizes;
    c[0] = a[0] = b[0] = std::min({c[0], a[0], b[0]});
    c[1] = a[1] = std::min(c[1], a[1]);
    c[2] = b[2] = std::min(c[2], b[2]);
    a[2] = b[1] = std::min(a[2], b[1]);
    if (c[0] * c[1] * c[2] < elements_of(forward_.operands[step.c.array])) add_sum(clears_, {step.c.array});
    forward_.plan.steps.emplace_back(step);
  }

  /// Joins it to one of `steps` if it can. Their order does not matter.
  void add_sum(std::vector<Step>& steps, const Sum& sum) const {
    const Operand& own = forward_.operands[sum.gradient];
    for (Step& step : steps) {
      auto* shared = std::get_if<SumStep>(&step);
      if (shared == nullptr || shared->sums.size() == SumStep::kMostSums) continue;
      const Operand& other = forward_.operands[shared->sums[0].gradient];
      if (shared->sums[0].count == sum.count && other.dtype() == own.dtype() &&
          std::ranges::equal(other.sizes(), own.sizes()))
        return shared->sums.push_back(sum);
    }
    steps.emplace_back(SumStep{{sum}});
  }

  DType sum_type(int array) const { return forward_.operands[array].dtype() == DType::f64 ? DType::f64 : DType::f32; }

  void launch_backward(const Part& part) {
    if (!part.destinations.empty())
      forward_.plan.steps.emplace_back(backward_kernel(forward_, part.stage, part.schedule, part.destinations));
  }

  Part part_for(const Stage& stage) {
    std::map<int, Destination> by_input;
    Part part{stage, {survey_of(forward_, stage)}};
    for (Operation* load : part.schedule.survey.loads) {
      const Access access(forward_, load);
      by_input[access.operand].loads.push_back(access);
    }
    for (auto& [input, destination] : by_input) part.destinations.push_back(std::move(destination));
    choose_schedule(part);
    return part;
  }

  void choose_schedule(Part& part) {
    struct Shared {
      Values axes;
      int64_t elements;
    };
    Values& looped = part.schedule.looped;
    const auto slot_elements = [&](const Shared& input) {
      auto elements = static_cast<double>(input.elements);
      for (const Value axis : input.axes)
        if (!llvm::is_contained(looped, axis)) elements *= static_cast<double>(positions_.count(axis));
      return elements;
    };
    std::vector<Shared> inputs;
    for (const Destination& destination : part.destinations) {
      const auto owners = owners_of(positions_, destination.loads);
      Shared input{part.stage.axes, std::max<int64_t>(elements_of(forward_.operands[destination.loads[0].operand]), 1)};
      llvm::erase_if(input.axes, [&](Value axis) { return owners.contains(axis); });
      if (!input.axes.empty()) inputs.push_back(input);
    }
    std::ranges::sort(inputs, [&](const Shared& a, const Shared& b) { return slot_elements(a) > slot_elements(b); });

    // A loop of dots keeps the grid that it was written for, if the slots allow.
    const bool has_matmul = part.schedule.survey.has_dot && part.schedule.survey.has_loop;
    for (const Shared& input : inputs)
      if ((looped.empty() && !has_matmul) || slot_elements(input) > static_cast<double>(budget_))
        for (const Value axis : input.axes)
          if (!llvm::is_contained(looped, axis)) looped.push_back(axis);

    int64_t iterations = 1, programs = 1;
    for (const Value axis : part.stage.axes)
      (llvm::is_contained(looped, axis) ? iterations : programs) *= positions_.count(axis);
    const Request& request = forward_.request;
    int64_t splits =
        row_loop_for(request, part.schedule.survey).programs(iterations * programs, request.device) / programs;
    for (const Shared& input : inputs)
      splits = std::min(splits, static_cast<int64_t>(static_cast<double>(budget_) / slot_elements(input)));
    part.schedule.splits = std::clamp<int64_t>(splits, 1, iterations);
  }

  using User = std::pair<const Part*, Destination*>;

  /// Gives the number of slots. `is_filled` becomes false unless every element of them is stored.
  int64_t lay_out_slots(const Part& part, Destination& destination, bool& is_filled) {
    const auto owners = owners_of(positions_, destination.loads);
    int64_t slots = 1, covered = 0;
    bool is_shared_in_loop = false;
    for (const Value axis : part.stage.axes) {
      const int64_t colours = owners.lookup(axis);
      if (colours == 0 && llvm::is_contained(part.schedule.looped, axis)) {
        is_shared_in_loop = true;
      } else if (colours != 1) {
        slots *= destination.digits.emplace_back(axis, colours == 0 ? positions_.count(axis) : colours).second;
        const auto is_moved = [&](const Access& load) { return sources_of(load.op->getOperands()).contains(axis); };
        is_filled &= llvm::none_of(destination.loads, is_moved);
      }
    }
    destination.has_split_digit = is_shared_in_loop;
    for (auto [number, load] : llvm::enumerate(destination.loads)) {
      const auto own = owners_of(positions_, load);
      const auto overlaps = [&, &first = load](const Access& other) { return !first.is_apart_from(other); };
      destination.adds |= (is_shared_in_loop && !is_held(part.stage, part.schedule, load.op)) ||
                          llvm::any_of(load.loops, [&](Value counter) { return own.lookup(counter) != 1; }) ||
                          llvm::any_of(llvm::ArrayRef(destination.loads).take_front(number), overlaps);
      covered += load.covered();
    }
    is_filled &= !destination.adds && covered == elements_of(forward_.operands[destination.loads[0].operand]);
    return is_shared_in_loop ? slots * part.schedule.splits : slots;
  }

  void place_gradient(int input, llvm::ArrayRef<User> users) {
    const int gradient = *forward_.gradient_of(input);
    is_written_.insert(input);
    int64_t slots = 0;
    bool is_filled = true;
    for (const auto& [part, destination] : users) {
      destination->first_slot = slots;
      slots += lay_out_slots(*part, *destination, is_filled);
    }
    if ((slots == 1 && !users[0].second->adds) || elements_of(forward_.operands[input]) == 0) {
      for (const auto& [part, destination] : users) *destination = {std::move(destination->loads), gradient};
      if (!is_filled) add_sum(clears_, {gradient});
      return;
    }
    // The slots follow one another along the first dimension.
    Extents sizes(forward_.operands[input].sizes().begin(), forward_.operands[input].sizes().end());
    const int64_t rows = sizes.size() == 1 ? ceil_div(sizes[0], 16) * 16 : sizes[0];
    sizes[0] = slots * rows;
    const int partials = forward_.add_scratch(sum_type(input), sizes);
    const int64_t pitch = rows * forward_.operands[partials].strides()[0];
    for (const auto& [part, destination] : users) {
      destination->array = partials;
      destination->pitch = pitch;
    }
    if (!is_filled) clears_.emplace_back(ClearStep{partials});
    add_sum(sums_, {gradient, partials, slots, pitch});
  }

  Forward forward_;
  Positions& positions_;
  int64_t budget_;
  std::map<int, std::vector<User>> by_input_;
  llvm::DenseSet<int> is_written_;
  std::vector<Step> clears_, sums_;
};

}  // namespace

Plan make_plan(const Request& request) { return Planner(request).run(); }

}  // namespace tw::autodiff
