// Clothes and accessories, as functions of the position on the T-pose in meters.
#pragma once
#include "textures.cuh"

enum Region { TOP, TROUSERS, SHOES, SKIRT, HEADWEAR, FIRST_PROP, SECOND_PROP, FABRIC_COUNT, SKIN, HEAD };
enum Pattern { PLAIN, BANDS, STRIPES, BLOTCHES, LOGO, PRINT, PANELS };
// Indices in BODY_JOINTS of keypoints.py.
enum Joint { HIPS = 0, CHEST = 3, HEAD_JOINT = 5, LEFT_HAND = 9, LEFT_THIGH = 10, RIGHT_HAND = 17, RIGHT_THIGH = 18 };

struct Fabric {
  Pattern pattern;
  Vec3 primary, secondary;
  float frequency, coverage;
  Patch print;

  DEVICE Vec3 get_color(Vec3 rest, uint32_t seed) const {
    float lateral = rest.x + 0.7f * rest.y;
    switch (pattern) {
      case BANDS: return sinf(4 * frequency * rest.z) > 1 - 3 * coverage ? secondary : primary;
      case STRIPES: return sinf(4 * frequency * lateral) > 1 - 3 * coverage ? secondary : primary;
      case BLOTCHES: return sample_noise(rest * frequency, seed) < coverage ? secondary : primary;
      case PANELS: return sample_noise({fabsf(rest.x) * 7, rest.y * 3, rest.z * 4}, seed) < coverage ? secondary : primary;
      case PRINT: return lerp(primary, print.get_color(lateral, rest.z), 2 * coverage);
      case LOGO: {
        bool is_inside = fmaxf(fabsf(rest.x), fabsf(rest.z - 1.27f)) < 0.25f * coverage;
        return is_inside && sample_noise(rest * 45, seed) < 0.6f ? secondary : primary;
      }
      default: return primary;
    }
  }
};

DEVICE Fabric sample_fabric(Random& random, Panoramas panoramas) {
  Pattern pattern = random.bernoulli(0.5f) ? PLAIN : (Pattern)(BANDS + random.integer(PANELS));
  return {pattern, sample_color(random, 0.35f), sample_color(random, 0.25f), random.log_uniform(5, 40),
          random.uniform(0.15f, 0.5f), sample_patch(random, panoramas, 100, 500)};
}

// An ellipsoid that moves with one joint. Zero radii hide it.
struct Accessory { int joint; Vec3 center, radii; };

struct Outfit {
  bool replaces_clothes;  // false: the avatar's own clothes, times tint
  float sleeve_end, top_hem, waist, trouser_hem, shoe_top;
  float looseness[2];  // of TOP and TROUSERS: the largest displacement in meters
  float skirt_length, skirt_flare, hair_brightness, seam_contrast, wrinkle_depth;
  Vec3 tint, skin_tint, wrinkle_frequency;
  Fabric fabrics[FABRIC_COUNT];
  Accessory accessories[3];  // HEADWEAR and the props

  DEVICE Region get_region(Vec3 rest) const {
    float lateral = fabsf(rest.x);
    if (rest.z > 1.55f || (lateral < 0.1f && rest.z > 1.49f + 0.4f * rest.y)) return HEAD;
    if (rest.z > 1.2f && lateral > 0.12f) return lateral < sleeve_end ? TOP : SKIN;
    if (rest.z > top_hem) return TOP;
    if (rest.z > waist) return SKIN;
    if (rest.z > trouser_hem) return TROUSERS;
    return rest.z < shoe_top ? SHOES : SKIN;
  }
};

DEVICE void sample_garments(Random& random, Outfit& outfit) {
  outfit.sleeve_end = random.bernoulli(0.42f) ? random.uniform(0.56f, 0.69f) : random.uniform(0.1f, 0.46f);
  outfit.top_hem = random.bernoulli(0.87f) ? random.uniform(0.8f, 1.04f) : random.uniform(1.05f, 1.22f);
  if (random.bernoulli(0.1f)) outfit.sleeve_end = 0, outfit.top_hem = 2;  // bare chest
  outfit.waist = random.uniform(0.99f, 1.07f);
  outfit.trouser_hem = random.bernoulli(0.55f) ? random.uniform(0.07f, 0.22f) : random.uniform(0.35f, 0.82f);
  outfit.shoe_top = random.bernoulli(0.17f) ? -1 : random.bernoulli(0.22f) ? random.uniform(0.13f, 0.42f) : random.uniform(0.08f, 0.13f);
  for (float& looseness : outfit.looseness) looseness = 0.075f * powf(random.uniform(0.01f, 1), 2.5f);
  outfit.skirt_length = random.bernoulli(0.09f) ? random.uniform(0.18f, 0.85f) : 0;
  outfit.skirt_flare = random.uniform(0.03f, 0.3f);
  if (random.bernoulli(0.18f)) outfit.fabrics[TROUSERS] = outfit.fabrics[TOP];
  if (random.bernoulli(0.5f)) outfit.fabrics[SKIRT] = outfit.fabrics[TOP];
}

DEVICE void sample_accessories(Random& random, const Vec3* joint_positions, Outfit& outfit) {
  Vec3 head = joint_positions[HEAD_JOINT];
  float hair_length = random.uniform(0, 0.14f);
  Accessory hat = {HEAD_JOINT, head + Vec3{0, 0, 0.14f}, {0.095f, 0.12f, 0.065f}};
  Accessory hair = {HEAD_JOINT, head + Vec3{0, 0.05f + 0.2f * hair_length, 0.06f - hair_length}, {0.095f, 0.085f, 0.125f + hair_length}};
  bool has_hat = random.bernoulli(0.4f);
  outfit.accessories[0] = has_hat ? hat : hair;
  outfit.accessories[0].radii = outfit.accessories[0].radii * random.vector(0.85f, 1.15f) * random.bernoulli(0.28f);
  if (!has_hat) {
    outfit.fabrics[HEADWEAR].pattern = PLAIN;
    outfit.fabrics[HEADWEAR].primary = Vec3{1, 0.76f, 0.52f} * random.log_uniform(0.04f, 0.7f);
  }
  for (int index = 1; index < 3; index++) {
    bool is_backpack = random.bernoulli(0.15f);
    int joint = is_backpack ? CHEST : random.bernoulli(0.5f) ? LEFT_HAND : RIGHT_HAND;
    Vec3 center = joint_positions[joint] * Vec3{1.13f, 1, 1} + random.vector(-0.04f, 0.04f) + Vec3{0, 0.15f * is_backpack, 0};
    Vec3 radii = {random.log_uniform(0.02f, 0.14f), random.log_uniform(0.02f, 0.35f), random.log_uniform(0.02f, 0.14f)};
    outfit.accessories[index] = {joint, center, (is_backpack ? random.vector(0.1f, 0.2f) : radii) * random.bernoulli(0.08f)};
  }
}

DEVICE void sample_outfit(Random& random, Panoramas panoramas, const Vec3* joint_positions, Outfit& outfit) {
  outfit.replaces_clothes = random.bernoulli(0.78f);
  outfit.tint = random.bernoulli(0.5f) ? splat(1) : splat(0.3f) + sample_color(random, 0) * 1.2f;
  outfit.skin_tint = random.vector(0.96f, 1.04f) * random.uniform(0.8f, 1.2f);
  outfit.hair_brightness = random.log_uniform(0.4f, 2.2f);
  outfit.seam_contrast = random.uniform();
  outfit.wrinkle_depth = random.uniform(0, 1.3f);
  outfit.wrinkle_frequency = random.vector(8, 42);
  for (Fabric& fabric : outfit.fabrics) fabric = sample_fabric(random, panoramas);
  sample_garments(random, outfit);
  sample_accessories(random, joint_positions, outfit);
}
