// The background, the floor, the occluders and the light. Crop coordinates u and v run from -0.5 to 0.5.
#pragma once
#include "textures.cuh"

constexpr int MAX_CLUTTER_COUNT = 26, MAX_OCCLUDER_COUNT = 6;

// A textured rectangle or ellipse in the image plane.
struct Shape {
  float center_u, center_v, cosine, sine, half_width, half_length, texture_weight, shading;
  bool is_ellipse;
  Vec3 color;
  Patch texture;

  // Blends the shape over pixel, with edges of edge_width, and returns its coverage.
  DEVICE float draw(float u, float v, float edge_width, Vec3& pixel) const {
    u -= center_u, v -= center_v;
    float across = (u * cosine + v * sine) / half_width, along = (v * cosine - u * sine) / half_length;
    float inset = is_ellipse ? (1 - sqrtf(across * across + along * along)) * fminf(half_width, half_length)
                             : fminf((1 - fabsf(across)) * half_width, (1 - fabsf(along)) * half_length);
    float coverage = clamp(0.5f + inset / edge_width, 0, 1);
    if (coverage > 0) {
      Vec3 surface = lerp(color, texture.get_color(u, v), texture_weight) * (1 + shading * clamp(across, -1, 1));
      pixel = lerp(pixel, surface, coverage);
    }
    return coverage;
  }
};

// A pole crosses the whole crop; any other shape has half sides of up to max_half_side.
DEVICE Shape sample_shape(Random& random, Panoramas panoramas, bool is_pole, float max_half_side) {
  float angle = random.bernoulli(0.65f) ? random.integer(2) * PI / 2 + random.uniform(-0.08f, 0.08f) : random.uniform(0, PI);
  return {random.uniform(-0.5f, 0.5f), random.uniform(-0.5f, 0.5f), cosf(angle), sinf(angle),
          is_pole ? random.log_uniform(0.004f, 0.028f) : random.log_uniform(0.012f, max_half_side),
          is_pole ? random.uniform(0.4f, 1.5f) : random.log_uniform(0.012f, max_half_side),
          random.uniform(), random.uniform(-0.3f, 0.3f), !is_pole && random.bernoulli(0.3f),
          sample_color(random, 0.2f), sample_patch(random, panoramas, 80, 500)};
}

struct Environment {
  Patch backdrop, floor_texture;
  Vec3 backdrop_tint, wall_color, floor_color;
  float wall_weight, floor_texture_weight, floor_radius, shadow_strength, edge_width;
  int clutter_count, occluder_count;
  Shape clutter[MAX_CLUTTER_COUNT], occluders[MAX_OCCLUDER_COUNT];
  Vec3 fill_direction, key_color;
  float ambient, fill, specular, shininess;
};

// For 8% of the images the wall has top_color, so that the body has little contrast with it.
DEVICE void sample_environment(Random& random, Panoramas panoramas, Vec3 top_color, Environment& scene) {
  scene.backdrop = sample_patch(random, panoramas, 60, 480);
  scene.backdrop_tint = splat(0.6f) + sample_color(random, 0) * 0.9f;
  bool is_camouflaged = random.bernoulli(0.08f);
  scene.wall_color = is_camouflaged ? top_color : sample_color(random, 0.15f);
  scene.wall_weight = is_camouflaged || random.bernoulli(0.12f) ? random.uniform(0.6f, 1) : 0;
  scene.floor_texture = sample_patch(random, panoramas, 20, 200);
  scene.floor_color = sample_color(random, 0.1f);
  scene.floor_texture_weight = random.uniform();
  scene.floor_radius = random.bernoulli(0.7f) ? random.uniform(0.8f, 7) : -1e9f;
  scene.shadow_strength = random.uniform(0, 0.75f);
  scene.edge_width = random.log_uniform(0.004f, 0.014f);

  scene.clutter_count = random.bernoulli(0.3f) ? 0 : random.integer(MAX_CLUTTER_COUNT + 1);
  for (Shape& shape : scene.clutter) shape = sample_shape(random, panoramas, random.bernoulli(0.2f), 0.5f);
  bool has_poles = random.bernoulli(0.16f);
  scene.occluder_count = has_poles ? 1 + random.integer(MAX_OCCLUDER_COUNT) : random.bernoulli(0.24f) * (1 + random.integer(2));
  for (Shape& shape : scene.occluders) shape = sample_shape(random, panoramas, has_poles, 0.28f);

  scene.fill_direction = normalize(random.vector(-1, 1) + Vec3{0, 0, 0.4f});
  scene.key_color = random.vector(0.88f, 1.12f) * random.uniform(0.1f, 1);
  scene.ambient = random.uniform(0.15f, 0.8f);
  scene.fill = random.uniform(0, 0.4f);
  scene.specular = random.uniform(0, 0.2f);
  scene.shininess = random.uniform(4, 30);
}
