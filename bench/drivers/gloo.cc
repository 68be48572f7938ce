// The benchmark driver for Gloo. It takes RANK, WORLD_SIZE and GLOO_STORE, an
// empty directory for the rendezvous, from the environment.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/tcp/device.h>

#include <cstdlib>
#include <memory>

#include "method.h"

using Context = std::shared_ptr<gloo::rendezvous::Context>;
using Reduce = void (*)(void*, const void*, const void*, size_t);

static std::string env(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) throw std::invalid_argument(name + " is not set");
  return value;
}

struct Gloo : Library {
  gloo::rendezvous::FileStore store{env("GLOO_STORE")};
  std::shared_ptr<gloo::transport::Device> device;
  Context world;
  std::vector<Context> splits;
  int splitCount = 0;

  Gloo() {
    rank = std::stoi(env("RANK"));
    size = std::stoi(env("WORLD_SIZE"));
    // Gloo listens on a port for each peer, so one address runs out of them.
    gloo::transport::tcp::attr attr;
    attr.hostname = "127.0." + std::to_string(1 + rank / 250) + "." + std::to_string(1 + rank % 250);
    device = gloo::transport::tcp::CreateDevice(attr);
    world = connect("world", rank, size);
  }

  Context connect(const std::string& name, int newRank, int newSize) {
    gloo::rendezvous::PrefixStore prefixed(name, store);
    auto context = std::make_shared<gloo::rendezvous::Context>(newRank, newSize);
    context->connectFullMesh(prefixed, device);
    return context;
  }

  template <typename T>
  void allReduce(T* buf, size_t count, Reduce reduce) {
    gloo::AllreduceOptions options(world);
    options.setOutput(buf, count);
    options.setReduceFunction(reduce);
    gloo::allreduce(options);
  }

  void barrier() override {
    gloo::BarrierOptions options(world);
    gloo::barrier(options);
  }

  int64_t max(int64_t value) override {
    allReduce(&value, 1, &gloo::max<int64_t>);
    return value;
  }

  void allGather(Word* all, size_t each) override {
    gloo::AllgatherOptions options(world);
    options.setOutput(all, each * size);
    gloo::allgather(options);
  }

  void broadcast(Word* buf, size_t words) override {
    gloo::BroadcastOptions options(world);
    options.setOutput(buf, words);
    options.setRoot(0);
    gloo::broadcast(options);
  }

  void sum(Word* buf, size_t words) override { allReduce(buf, words, &gloo::sum<Word>); }

  void send(int to, Word* buf, size_t words) override {
    auto buffer = world->createUnboundBuffer(buf, words * sizeof(Word));
    buffer->send(to, 0);
    buffer->waitSend();
  }

  void recv(int from, Word* buf, size_t words) override {
    auto buffer = world->createUnboundBuffer(buf, words * sizeof(Word));
    buffer->recv(from, 0);
    buffer->waitRecv();
  }

  // Gloo has no split. This one gathers the colors and keys and makes a context.
  std::pair<int, int> split(int color, int key) override {
    std::vector<Word> all(2 * size);
    all[2 * rank] = color;
    all[2 * rank + 1] = key;
    allGather(all.data(), 2);
    int newRank = 0, newSize = 0;
    for (int other = 0; other < size; other++) {
      if (all[2 * other] != Word(color)) continue;
      newSize++;
      newRank += std::pair(all[2 * other + 1], other) < std::pair(Word(key), rank);
    }
    splits.push_back(connect(std::to_string(splitCount++) + "-" + std::to_string(color), newRank, newSize));
    return {splits.back()->rank, splits.back()->size};
  }

  void freeSplits() override { splits.clear(); }
};

int main(int argc, char** argv) {
  Gloo gloo;
  run(gloo, argc, argv);
}
