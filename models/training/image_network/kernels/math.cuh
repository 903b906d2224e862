// Vectors, random numbers and noise. Everything compiles as CUDA and as plain C++.
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define DEVICE __device__ inline
#else
#define DEVICE inline
#endif

constexpr float PI = 3.14159265f;

struct Vec3 { float x, y, z; };
struct alignas(4) Texel { uint8_t red, green, blue, alpha; };

DEVICE Vec3 splat(float value) { return {value, value, value}; }
DEVICE Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
DEVICE Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
DEVICE Vec3 operator*(Vec3 a, Vec3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
DEVICE Vec3 operator*(Vec3 a, float factor) { return a * splat(factor); }
DEVICE float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
DEVICE Vec3 normalize(Vec3 a) { return a * (1 / sqrtf(dot(a, a) + 1e-12f)); }
DEVICE Vec3 lerp(Vec3 a, Vec3 b, float weight) { return a + (b - a) * weight; }
DEVICE float clamp(float value, float low, float high) { return fminf(fmaxf(value, low), high); }
DEVICE Vec3 decode_color(Texel texel) { return Vec3{1.f * texel.red, 1.f * texel.green, 1.f * texel.blue} * (1 / 255.f); }

// A row-major 3x4 matrix.
struct Affine {
  struct { Vec3 axis; float offset; } rows[3];

  DEVICE Vec3 map_vector(Vec3 v) const { return {dot(rows[0].axis, v), dot(rows[1].axis, v), dot(rows[2].axis, v)}; }
  DEVICE Vec3 map_point(Vec3 p) const { return map_vector(p) + Vec3{rows[0].offset, rows[1].offset, rows[2].offset}; }
};

// The MurmurHash3 finalizer, mapped to [0, 1).
DEVICE float hash_to_unit(uint32_t key) {
  key = (key ^ key >> 16) * 0x85ebca6bu;
  key = (key ^ key >> 13) * 0xc2b2ae35u;
  return ((key ^ key >> 16) >> 8) * (1.f / (1 << 24));
}

struct Random {
  uint32_t counter;

  DEVICE float uniform(float low = 0, float high = 1) { return low + (high - low) * hash_to_unit(counter += 0x9e3779b9u); }
  DEVICE float log_uniform(float low, float high) { return low * expf(uniform(0, logf(high / low))); }
  DEVICE bool bernoulli(float probability) { return uniform() < probability; }
  DEVICE int integer(int stop) { return (int)(uniform() * (1 << 24)) % stop; }
  DEVICE Vec3 vector(float low = 0, float high = 1) { return {uniform(low, high), uniform(low, high), uniform(low, high)}; }
};

// Smooth lattice noise in [0, 1), with a cell size of 1.
DEVICE float sample_noise(Vec3 point, uint32_t seed) {
  Vec3 cell = {floorf(point.x), floorf(point.y), floorf(point.z)}, t = point - cell;
  t = t * t * (splat(3) - t * 2);
  float sum = 0;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++)
      for (int k = 0; k < 2; k++) {
        uint32_t key = seed + ((int)cell.x + i) * 1619u + ((int)cell.y + j) * 31337u + ((int)cell.z + k) * 6971003u;
        sum += hash_to_unit(key) * (i ? t.x : 1 - t.x) * (j ? t.y : 1 - t.y) * (k ? t.z : 1 - t.z);
      }
  return sum;
}
