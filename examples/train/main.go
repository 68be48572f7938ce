// Train fits a small neural network to a sine wave, with each batch shared among the
// ranks. It survives kills and resizing, and ends with the same model, up to rounding.
// Run it with `muster run -n 2:4 -- ./train`, and kill some of its processes.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
)

const (
	units       = 16 // in the hidden layer
	batch       = 64 // samples in a step, however many ranks there are
	rate        = 0.05
	resizeEvery = 50 // steps
)

// model is what every rank has a copy of. It outlives an epoch, but not the process.
type model struct {
	step uint64
	// weights are each unit's output weight, then its slope, then its offset.
	weights [3 * units]float64
}

func main() {
	steps := flag.Uint64("steps", 20_000, "how many batches to train on")
	flag.Parse()
	m := newModel()
	cfg, err := muster.FromEnv()
	if err == nil {
		err = muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
			err := m.train(ctx, g, *steps)
			if err == nil && g.Rank() == 0 {
				fmt.Printf("after %d steps, the last on %d ranks, the loss is %.5f\n", m.step, g.Size(), m.loss())
			}
			return err
		})
	}
	if err != nil {
		log.Fatal(err)
	}
}

// train is called again in each epoch, perhaps with other ranks or another number of them.
func (m *model) train(ctx context.Context, g *muster.Group, steps uint64) error {
	if err := checkpoint.CatchUp(ctx, g, &m.step, muster.Bytes(m.weights[:])); err != nil {
		return err
	}
	for m.step < steps {
		inputs := share(m.step, g.Rank(), g.Size())
		var gradient [3 * units]float64
		outer, inner := gradient[:units], gradient[units:]

		// The output layer's gradient travels while the hidden layer's is computed.
		misses := m.outerGradient(inputs, outer)
		first := muster.StartAllReduce(ctx, g, outer, muster.Sum)
		m.innerGradient(inputs, misses, inner)
		if err := muster.WaitAll(first, muster.StartAllReduce(ctx, g, inner, muster.Sum)); err != nil {
			return err // the model has not changed yet
		}
		for i := range m.weights {
			m.weights[i] -= rate * gradient[i] / batch
		}
		if m.step++; m.step%resizeEvery == 0 {
			if err := g.AllowResize(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// share returns a rank's inputs. The batch as a whole depends on the step alone.
func share(step uint64, rank, size int) (inputs []float64) {
	random := rand.New(rand.NewPCG(step, 1))
	for i := range batch {
		if x := math.Pi * (2*random.Float64() - 1); i%size == rank {
			inputs = append(inputs, x)
		}
	}
	return inputs
}

func newModel() *model {
	m, random := &model{}, rand.New(rand.NewPCG(0, 0))
	for i := range m.weights {
		m.weights[i] = random.NormFloat64() / 2
	}
	return m
}

func (m *model) unit(u int, x float64) float64 {
	return math.Tanh(m.weights[units+u]*x + m.weights[2*units+u])
}

// miss returns by how much the model overshoots at x.
func (m *model) miss(x float64) float64 {
	y := -math.Sin(x)
	for u := range units {
		y += m.weights[u] * m.unit(u, x)
	}
	return y
}

func (m *model) outerGradient(inputs, gradient []float64) (misses []float64) {
	for i, x := range inputs {
		misses = append(misses, m.miss(x))
		for u := range units {
			gradient[u] += misses[i] * m.unit(u, x)
		}
	}
	return misses
}

func (m *model) innerGradient(inputs, misses, gradient []float64) {
	for i, x := range inputs {
		for u := range units {
			h := m.unit(u, x)
			back := misses[i] * m.weights[u] * (1 - h*h)
			gradient[u] += back * x
			gradient[units+u] += back
		}
	}
}

// loss is the mean squared miss on a batch that no step trains on.
func (m *model) loss() (mean float64) {
	for _, x := range share(math.MaxUint64, 0, 1) {
		mean += m.miss(x) * m.miss(x) / batch
	}
	return mean
}
