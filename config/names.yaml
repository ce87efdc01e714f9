# For `o2exp name`: the names that a box may be given, each with the least probability at which it is given,
# and phrases for what it looks like. A box that reaches no name's is `ignored`, and so left out of training.
# These suit deep-sea stills. For other footage, set the probabilities by the contact sheets.

fish:
  min_probability: 0.7  # below this, many are sea cucumbers
  phrases: [a fish, a rockfish, a red thornyhead fish, a flatfish, a sole lying on mud, an eel, an eelpout,
    a hagfish, a grenadier fish, a sablefish, a snailfish]
crab:
  min_probability: 0.3
  phrases: [a crab, a king crab, a spider crab, a tanner crab, a squat lobster, a hermit crab]
starfish:
  min_probability: 0.5
  phrases: [a starfish, a sea star, a brittle star, a sun star with many arms, a cushion star]
echinus:
  min_probability: 0.5
  phrases: [a sea urchin, a pink sea urchin, a round spiny sea urchin]

# Kinds that are kept out of base training, so that their discovery can be measured.
ignored:
  min_probability: 0.2
  phrases: [a sea cucumber, a holothurian, a sea pig, a scallop, a jellyfish, a stingray, a skate, a tin can,
    a plastic bag]

organism:
  min_probability: 0.8
  phrases: [a sea anemone, a flytrap anemone, a tube anemone, a coral, a soft coral, a mushroom coral,
    a sea fan, a sea pen, a sea whip, a sponge, a glass sponge, a feather star, a sea lily, a shrimp,
    an octopus, a squid, a sea snail, a sea slug, a clam, a worm, tube worms, a sea squirt, a sea spider,
    a shark, kelp, a rock, bare mud, a bone, scientific equipment, a robot arm, a rope, a blurry blob]
