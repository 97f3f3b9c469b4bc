# Samplers only, so it calls no model.
columns:
  # ANCHOR: category
  - name: service
    column_type: sampler
    sampler_type: category
    params: {values: [standard, express], weights: [4, 1]}
  - name: carrier
    column_type: sampler
    sampler_type: subcategory
    params:
      category: service
      values:
        standard: [post, locker]
        express: [courier]
  # ANCHOR_END: category
  # ANCHOR: scipy
  - name: weight_kg
    column_type: sampler
    sampler_type: scipy
    params:
      dist_name: lognorm
      dist_params: {s: 0.8, scale: 2}
      decimal_places: 1
  # ANCHOR_END: scipy
  # ANCHOR: times
  - name: ordered_on
    column_type: sampler
    sampler_type: datetime
    params: {start: 2025-01-01, end: 2026-01-01}
    convert_to: "%d %B %Y"
  - name: delivered_on
    column_type: sampler
    sampler_type: timedelta
    params: {reference_column_name: ordered_on, dt_min: 3, dt_max: 8}
    conditional_params:
      service == 'express': {reference_column_name: ordered_on, dt_min: 1, dt_max: 2}
    convert_to: "%d %B %Y"
  # ANCHOR_END: times
  # ANCHOR: person
  - name: customer
    column_type: sampler
    sampler_type: person_from_faker
    params: {locale: en_GB, city: [Leeds, York], age_range: [18, 80]}
  # ANCHOR_END: person

# ANCHOR: constraints
constraints:
  - {target_column: weight_kg, operator: ge, rhs: 0.1}
  - {target_column: weight_kg, operator: le, rhs: 30}
# ANCHOR_END: constraints
