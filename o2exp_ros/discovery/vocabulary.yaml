# What the second look can call a thing. Add your own names in a file of the same form: see `look.vocabulary`.
#
# A heading that is a class of the base model lists kinds of that class. `background` lists what is never to become a
# class. Under any other heading are the names that are suggested for a discovered class.

fish: [fish, small fish, silver fish, reef fish, school of fish, eel, moray eel, eelpout, hagfish, flatfish, rockfish,
  scorpionfish, lionfish, grouper, snapper, wrasse, parrotfish, damselfish, butterflyfish, surgeonfish, triggerfish,
  pufferfish, goby, blenny, cod, grenadier fish, snailfish, sculpin, anglerfish, barracuda, tuna, salmon, bream]
crab: [crab, king crab, spider crab, snow crab, hermit crab, swimming crab, squat lobster]
starfish: [starfish, sea star, brittle star, cushion star, sun star, crown-of-thorns starfish]
echinus: [sea urchin, black sea urchin, pencil urchin, long-spined sea urchin]

other vertebrates: [shark, dogfish, stingray, manta ray, skate, chimaera, seahorse, pipefish, sea turtle, sea snake, seal,
  sea lion, dolphin, whale, dugong, otter, penguin, diving seabird, scuba diver]
other echinoderms: [sea cucumber, sea pig, feather star, sea lily, basket star, sand dollar]
molluscs: [octopus, squid, cuttlefish, nautilus, scallop, clam, giant clam, mussel, oyster, abalone, limpet, chiton,
  sea snail, whelk, conch, cowrie, nudibranch, sea hare, sea butterfly, empty seashell]
other arthropods: [lobster, spiny lobster, crayfish, shrimp, mantis shrimp, krill, amphipod, isopod, barnacle,
  goose barnacle, horseshoe crab, sea spider]
cnidarians and jellies: [jellyfish, comb jelly, siphonophore, salp, pyrosome, sea anemone, tube anemone, zoanthid,
  hydroid, sea pen, sea fan, sea whip, soft coral, black coral, bamboo coral, brain coral, staghorn coral, table coral,
  mushroom coral, cup coral, fire coral, bleached coral]
other animals: [sponge, glass sponge, barrel sponge, tube sponge, sea squirt, bryozoan, brachiopod, tube worm,
  feather duster worm, bristle worm, flatworm, ribbon worm, acorn worm, egg case, egg mass]
plants and mats: [kelp, seaweed, seagrass, sea lettuce, coralline algae, mangrove root, bacterial mat]
litter: [plastic bag, plastic bottle, glass bottle, tin can, drink can, cup, food wrapper, plastic container, bucket,
  plastic sheet, cardboard box, paper, cloth, shoe, glove, tyre, barrel, battery, scrap metal, brick, wooden plank]
gear and wrecks: [fishing net, fishing line, lobster pot, rope, chain, anchor, buoy, cable, pipeline, valve, shipwreck,
  amphora, artillery shell, concrete block, log, bone]

background: [sand, mud, gravel, pebbles, a rock, a stone, a boulder, a rock wall, coral rubble, bare seabed, sand ripples,
  a hole in the seabed, a shadow, murky water, empty blue water, black darkness,
  the water's surface, bubbles, marine snow, a cloud of silt, lens flare, a bright light, a reflection, text,
  white digits on a screen, a date and time stamp, a logo, a video overlay, laser dots, a robot arm, a robotic gripper,
  a submarine's metal frame, a sample basket, scientific equipment, a suction hose]
