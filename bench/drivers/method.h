// The timing method and workloads of muster bench, step for step, for any
// library that implements Library. A driver's arguments are the time for each
// case in milliseconds, then cases as OP:BYTES. Rank 0 prints one line of JSON.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

using Word = uint64_t;

// Sizes are in words, and collectives work in place.
struct Library {
  int rank = 0, size = 0;

  virtual ~Library() = default;
  virtual void barrier() = 0;
  virtual int64_t max(int64_t value) = 0;
  virtual void allGather(Word* all, size_t each) = 0;
  virtual void broadcast(Word* buf, size_t words) = 0;
  virtual void sum(Word* buf, size_t words) = 0;
  virtual void send(int to, Word* buf, size_t words) = 0;
  virtual void recv(int from, Word* buf, size_t words) = 0;
  // Returns the caller's rank in the new group, and that group's size.
  virtual std::pair<int, int> split(int color, int key) = 0;
  virtual void freeSplits() = 0;

  // A library may lack these. Only the first is in place, and the root is rank 0.
  virtual void reduce(Word*, size_t) { lacking(); }
  virtual void reduceScatter(const Word*, Word*, size_t) { lacking(); }
  virtual void allGatherUneven(const Word*, Word*, size_t) { lacking(); }
  virtual void gather(const Word*, Word*, size_t) { lacking(); }
  virtual void scatter(const Word*, Word*, size_t) { lacking(); }
  virtual void allToAll(const Word*, Word*, size_t) { lacking(); }
  static void lacking() { throw std::invalid_argument("the driver lacks this operation"); }
};

struct Workload {
  std::function<void(Word salt)> fill = [](Word) {};
  std::function<void(Word stamp)> step = [](Word) {};
  std::function<void(Word salt, int64_t steps)> check = [](Word, int64_t) {};
  int64_t maxSteps = INT64_MAX;
};

inline Word pattern(int rank, Word n) { return Word(rank + 1) * 0x9e3779b97f4a7c15 + n; }

inline void expect(Word got, Word want) {
  if (got != want) throw std::runtime_error("wrong result");
}

inline void fillPart(Word* part, size_t words, int rank, Word salt) {
  for (size_t j = 1; j < words; j++) part[j] = pattern(rank, salt + j);
}

inline void checkPart(const Word* part, size_t words, int rank, Word salt) {
  for (size_t j = 1; j < words; j++) expect(part[j], pattern(rank, salt + j));
}

inline Workload allGather(Library& lib, Word* all, size_t words) {
  Word* mine = all + lib.rank * words;
  return {
      [=, &lib](Word salt) { fillPart(mine, words, lib.rank, salt); },
      [=, &lib](Word stamp) {
        mine[0] = pattern(lib.rank, stamp);
        lib.allGather(all, words);
        int other = (lib.rank + 1 + stamp) % lib.size;
        expect(all[other * words], pattern(other, stamp));
      },
      [=, &lib](Word salt, int64_t steps) {
        for (int rank = 0; rank < lib.size; rank++) {
          expect(all[rank * words], pattern(rank, salt + steps - 1));
          checkPart(all + rank * words, words, rank, salt);
        }
      },
  };
}

inline Workload fromRankZero(int me, Word* buf, size_t words, std::function<void(Word)> step) {
  return {
      [=](Word salt) {
        if (me == 0) fillPart(buf, words, 0, salt);
      },
      [=](Word stamp) {
        if (me == 0) buf[0] = pattern(0, stamp);
        step(stamp);
      },
      [=](Word salt, int64_t) { checkPart(buf, words, 0, salt); },
  };
}

inline Workload broadcast(Library& lib, Word* buf, size_t words) {
  return fromRankZero(lib.rank, buf, words, [=, &lib](Word stamp) {
    lib.broadcast(buf, words);
    expect(buf[0], pattern(0, stamp));
  });
}

inline Word sumOfPatterns(Word size, Word n) { return pattern(0, 0) * (size * (size + 1) / 2) + size * n; }

inline Workload allReduce(Library& lib, Word* buf, size_t words) {
  Word size = lib.size;
  auto sum = [=](Word n) { return sumOfPatterns(size, n); };
  return {
      [=, &lib](Word salt) { fillPart(buf, words, lib.rank, salt); },
      [=, &lib](Word stamp) {
        buf[0] = pattern(lib.rank, stamp);
        lib.sum(buf, words);
        expect(buf[0], sum(stamp));
      },
      [=](Word salt, int64_t steps) {
        Word factor = 1;
        while (--steps > 0) factor *= size;
        for (size_t j = 1; j < words; j++) expect(buf[j], sum(salt + j) * factor);
      },
  };
}

inline Workload reduce(Library& lib, Word* buf, size_t words) {
  return {
      [=, &lib](Word salt) { fillPart(buf, words, lib.rank, salt); },
      [=, &lib](Word stamp) {
        buf[0] = pattern(lib.rank, stamp);
        lib.reduce(buf, words);
        if (lib.rank == 0) expect(buf[0], sumOfPatterns(lib.size, stamp));
      },
      [=, &lib](Word salt, int64_t steps) {
        for (size_t j = 1; j < words && lib.rank == 0; j++) {
          Word own = pattern(0, salt + j);
          expect(buf[j], own + steps * (sumOfPatterns(lib.size, salt + j) - own));
        }
      },
  };
}

inline Workload reduceScatter(Library& lib, size_t words, std::vector<Word>& memory) {
  size_t share = (words + lib.size - 1) / lib.size, first = lib.rank * share;
  memory.resize(share * (lib.size + 1));
  Word *values = memory.data(), *result = values + share * lib.size;
  return {
      [=, &lib](Word salt) { fillPart(values, share * lib.size, lib.rank, salt); },
      [=, &lib](Word stamp) {
        for (int rank = 0; rank < lib.size; rank++) values[rank * share] = pattern(lib.rank, stamp);
        lib.reduceScatter(values, result, share);
        expect(result[0], sumOfPatterns(lib.size, stamp));
      },
      [=, &lib](Word salt, int64_t) {
        for (size_t j = 1; j < share; j++) expect(result[j], sumOfPatterns(lib.size, salt + first + j));
      },
  };
}

using Move = void (Library::*)(const Word* from, Word* to, size_t each);

// A rank gives some parts, and gets one from each of the first few ranks: its part
// number slot.
inline Workload parts(Library& lib, Move move, int gives, int gets, int slot, size_t words, std::vector<Word>& memory) {
  memory.resize((gives + gets) * words);
  Word *given = memory.data(), *got = given + gives * words;
  auto seed = [&lib](int rank, int part) { return rank * lib.size + part; };
  return {
      [=, &lib](Word salt) {
        for (int i = 0; i < gives; i++) fillPart(given + i * words, words, seed(lib.rank, i), salt);
      },
      [=, &lib](Word stamp) {
        for (int i = 0; i < gives; i++) given[i * words] = pattern(seed(lib.rank, i), stamp);
        (lib.*move)(given, got, words);
        for (int rank = 0; rank < gets; rank++) expect(got[rank * words], pattern(seed(rank, slot), stamp));
      },
      [=](Word salt, int64_t) {
        for (int rank = 0; rank < gets; rank++) checkPart(got + rank * words, words, seed(rank, slot), salt);
      },
  };
}

inline Workload split(Library& lib) {
  Workload w;
  w.step = [&lib](Word) {
    auto [rank, size] = lib.split(lib.rank % 2, lib.rank);
    expect(rank, lib.rank / 2);
    expect(size, (lib.size + 1 - lib.rank % 2) / 2);
  };
  w.check = [&lib](Word, int64_t) { lib.freeSplits(); };
  w.maxSteps = 1000;
  return w;
}

inline Workload roundTrip(Library& lib, Word* buf, size_t words) {
  if (lib.rank > 1) return {};
  return fromRankZero(lib.rank, buf, words, [=, &lib](Word stamp) {
    int peer = 1 - lib.rank;
    if (lib.rank == 0) lib.send(peer, buf, words);
    lib.recv(peer, buf, words);
    expect(buf[0], pattern(peer, stamp));
    buf[0] = pattern(lib.rank, stamp);
    if (lib.rank == 1) lib.send(peer, buf, words);
  });
}

inline Workload workload(Library& lib, const std::string& op, size_t words, std::vector<Word>& memory) {
  int all = lib.size, atRoot = lib.rank == 0 ? all : 0;
  if (op == "allgatherv") return parts(lib, &Library::allGatherUneven, 1, all, 0, words, memory);
  if (op == "gather") return parts(lib, &Library::gather, 1, atRoot, 0, words, memory);
  if (op == "scatter") return parts(lib, &Library::scatter, atRoot, 1, lib.rank, words, memory);
  if (op == "alltoall") return parts(lib, &Library::allToAll, all, all, lib.rank, words, memory);
  if (op == "reducescatter") return reduceScatter(lib, words, memory);
  memory.resize(op == "allgather" ? words * lib.size : words);
  if (op == "allgather") return allGather(lib, memory.data(), words);
  if (op == "broadcast") return broadcast(lib, memory.data(), words);
  if (op == "allreduce") return allReduce(lib, memory.data(), words);
  if (op == "reduce") return reduce(lib, memory.data(), words);
  if (op == "roundtrip") return roundTrip(lib, memory.data(), words);
  if (op == "split") return split(lib);
  if (op != "barrier") throw std::invalid_argument("unknown operation " + op);
  Workload w;
  w.step = [&lib](Word) { lib.barrier(); };
  return w;
}

// Returns the slowest rank's nanoseconds.
inline int64_t batch(Library& lib, const Workload& w, Word salt, int64_t steps) {
  w.fill(salt);
  lib.barrier();
  auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < steps; i++) w.step(salt + i);
  std::chrono::nanoseconds took = std::chrono::steady_clock::now() - start;
  int64_t slowest = lib.max(std::max<int64_t>(took.count(), 1));
  w.check(salt, steps);
  return slowest;
}

inline void measure(Library& lib, const Workload& w, int64_t budget, std::ostream& json) {
  constexpr int64_t batches = 5, maxGrowth = 16;
  std::vector<double> samples;
  int64_t aim = budget / batches, steps = 1, iterations = 0, spent = 0;
  for (Word round = 0; samples.empty() || spent < budget; round++) {
    int64_t took = batch(lib, w, round << 32, steps);
    if (round == 0) continue;
    if (took < aim / 2 && steps < w.maxSteps) {
      steps = std::min(steps * std::min(aim / took, maxGrowth), w.maxSteps);
      continue;
    }
    samples.push_back(took / 1e3 / steps);
    iterations += steps;
    spent += took;
  }
  std::sort(samples.begin(), samples.end());
  json << R"("median_us":)" << (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2
       << R"(,"min_us":)" << samples.front() << R"(,"max_us":)" << samples.back()
       << R"(,"iterations":)" << iterations;
}

inline void run(Library& lib, int argc, char** argv) {
  if (argc < 2) throw std::invalid_argument("usage: driver MILLISECONDS [OP:BYTES]...");
  int64_t budget = std::stoll(argv[1]) * 1000000;
  std::ostringstream json;
  json << R"({"ranks":)" << lib.size << R"(,"results":[)";
  for (int i = 2; i < argc; i++) {
    std::string arg = argv[i], op = arg.substr(0, arg.find(':'));
    size_t bytes = std::stoull(arg.substr(op.size() + 1));
    std::vector<Word> memory;
    json << (i > 2 ? "," : "") << R"({"op":")" << op << R"(","bytes":)" << bytes << ",";
    measure(lib, workload(lib, op, bytes / sizeof(Word), memory), budget, json);
    json << "}";
  }
  lib.barrier();
  if (lib.rank == 0) std::cout << json.str() << "]}" << std::endl;
}
