// Random colors, and textures cut from the panoramas.
#pragma once
#include "math.cuh"

constexpr int PANORAMA_WIDTH = 1024, PANORAMA_HEIGHT = 320;

struct Panoramas { const Texel* texels; int64_t count; };

// Near black with dark_probability, near white for 16%, and otherwise of any hue and saturation.
DEVICE Vec3 sample_color(Random& random, float dark_probability) {
  Vec3 hue = random.vector();
  Vec3 muted = lerp(splat(random.uniform()), hue, 0.3f);
  float choice = random.uniform();
  if (choice < dark_probability) return splat(0.02f) + muted * 0.17f;
  if (choice > 0.84f) return splat(0.72f) + muted * 0.27f;
  return lerp(splat(random.uniform(0.1f, 0.8f)), hue, random.uniform());
}

// A window on one panorama, which repeats horizontally and is mirrored vertically.
struct Patch {
  const Texel* texels;
  float center_x, center_y, scale_x, scale_y;

  DEVICE Vec3 get_color(float u, float v) const {
    constexpr float WIDTH = PANORAMA_WIDTH - 1, HEIGHT = PANORAMA_HEIGHT - 1;
    float x = (center_x + u * scale_x) / WIDTH, y = (center_y + v * scale_y) / (2 * HEIGHT);
    x = clamp((x - floorf(x)) * WIDTH, 0, WIDTH - 0.01f);
    y = clamp(fabsf(y - roundf(y)) * 2 * HEIGHT, 0, HEIGHT - 0.01f);
    const Texel *top = texels + (int)y * PANORAMA_WIDTH + (int)x, *bottom = top + PANORAMA_WIDTH;
    float right_weight = x - floorf(x);
    return lerp(lerp(decode_color(top[0]), decode_color(top[1]), right_weight),
                lerp(decode_color(bottom[0]), decode_color(bottom[1]), right_weight), y - floorf(y));
  }
};

// The scales are in panorama pixels per unit of u and v.
DEVICE Patch sample_patch(Random& random, Panoramas panoramas, float min_scale, float max_scale) {
  const Texel* texels = panoramas.texels + (int64_t)random.integer(panoramas.count) * PANORAMA_WIDTH * PANORAMA_HEIGHT;
  float scale = random.log_uniform(min_scale, max_scale);
  return {texels, random.uniform(0, PANORAMA_WIDTH), random.uniform(80, 240), random.bernoulli(0.5f) ? scale : -scale, scale};
}
