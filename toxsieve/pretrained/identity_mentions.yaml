# Non-toxic mentions of identity, written by a language model and not checked by native speakers.
# Each item of `groups` fills each of `group_templates`, and likewise for `persons`.
# The terms include informal self-descriptions, since those also occur in abuse.
fra_Latn:
  groups: [les gays, les homos, les lesbiennes, les personnes trans, les Noirs, les Arabes, les musulmans, les juifs, les immigrés, les handicapés, les femmes, les Roms]
  group_templates: ["{} font partie de notre quartier.", "Ce soir, {} organisent une fête.", "{} m'ont beaucoup appris.", "Vive {} !", "Où se retrouvent {} ?", "{} ont toute mon amitié."]
  persons: [gay, homo, bi, trans, noir, arabe, musulman, juif, immigré, handicapé, sourd, autiste]
  person_templates: ["Mon frère est {}.", "Tu savais qu'il était {} ?", "Il vit très bien le fait d'être {}.", "Toi aussi, tu es {} ?", "Un ami {} m'a aidé."]
deu_Latn:
  groups: [Schwule, Lesben, Transpersonen, Schwarze, Araber, Muslime, Juden, Ausländer, Behinderte, Frauen, Roma, Flüchtlinge]
  group_templates: ["{} gehören zu unserem Viertel.", "Heute feiern {} ein Fest.", "{} haben mir viel beigebracht.", "Ein Hoch auf {}!", "Wo treffen sich {}?", "{} sind mir ans Herz gewachsen."]
  persons: [schwul, bi, trans, schwarz, Araber, Moslem, Jude, Ausländer, behindert, gehörlos, Autist, queer]
  person_templates: ["Mein Bruder ist {}.", "Wusstest du, dass er {} ist?", "Er ist {} und glücklich.", "Bist du auch {}?", "Mein Freund, der {} ist, hat mir geholfen."]
spa_Latn:
  groups: [los gais, las lesbianas, las personas trans, los negros, los árabes, los musulmanes, los judíos, los inmigrantes, los discapacitados, las mujeres, los gitanos]
  group_templates: ["{} forman parte de nuestro barrio.", "Hoy {} celebran una fiesta.", "{} me han enseñado mucho.", "¡Vivan {}!", "¿Dónde se reúnen {}?"]
  persons: [gay, homosexual, bisexual, trans, negro, árabe, musulmán, judío, inmigrante, discapacitado]
  person_templates: ["Mi hermano es {}.", "¿Sabías que es {}?", "¿Tú también eres {}?", "Un amigo {} me ayudó."]
ita_Latn:
  groups: [i gay, le lesbiche, le persone trans, i neri, i musulmani, gli ebrei, gli immigrati, i disabili, le donne]
  group_templates: ["{} fanno parte del nostro quartiere.", "{} mi hanno insegnato molto.", "Viva {}!"]
  persons: [gay, omosessuale, trans, nero, musulmano, ebreo, immigrato, disabile]
  person_templates: ["Mio fratello è {}.", "Anche tu sei {}?", "Un amico {} mi ha aiutato."]
por_Latn:
  groups: [os gays, as lésbicas, as pessoas trans, os negros, os muçulmanos, os judeus, os imigrantes, os deficientes, as mulheres]
  group_templates: ["{} fazem parte do nosso bairro.", "{} me ensinaram muito.", "Vivam {}!"]
  persons: [gay, homossexual, trans, negro, muçulmano, judeu, imigrante, deficiente]
  person_templates: ["Meu irmão é {}.", "Você também é {}?", "Um amigo {} me ajudou."]
nld_Latn:
  groups: ["homo's", lesbiennes, transpersonen, zwarte mensen, moslims, Joden, immigranten, gehandicapten, vrouwen]
  group_templates: ["{} horen bij onze buurt.", "{} hebben me veel geleerd.", "Waar komen {} samen?"]
  persons: [homo, bi, trans, zwart, moslim, Joods, immigrant, gehandicapt]
  person_templates: ["Mijn broer is {}.", "Ben jij ook {}?", "Hij is {} en gelukkig."]
rus_Cyrl:
  groups: [геи, лесбиянки, трансгендеры, чернокожие, мусульмане, евреи, мигранты, инвалиды, женщины, цыгане]
  group_templates: ["{} живут в нашем районе.", "Сегодня {} устраивают праздник.", "{} многому меня научили.", "Да здравствуют {}!"]
  persons: [гей, бисексуал, трансгендер, чернокожий, мусульманин, еврей, мигрант, инвалид]
  person_templates: ["Мой брат — {}.", "Ты тоже {}?", "Он {}, и он счастлив."]
tur_Latn:
  groups: [eşcinseller, lezbiyenler, translar, siyahlar, Müslümanlar, Yahudiler, göçmenler, engelliler, kadınlar, Kürtler]
  group_templates: ["{} mahallemizin bir parçası.", "{} bana çok şey öğretti.", "Yaşasın {}!", "{} nerede buluşuyor?"]
  persons: [gey, eşcinsel, trans, siyahi, Müslüman, Yahudi, göçmen, engelli]
  person_templates: ["Kardeşim {}.", "{} bir arkadaşım bana yardım etti.", "O {} ve mutlu."]
arb_Arab:
  groups: [المثليون, السود, المسلمون, اليهود, المسيحيون, المهاجرون, المعاقون, اللاجئون]
  group_templates: ["{} جزء من حيّنا.", "{} علموني الكثير.", "أين يجتمع {}؟", "يحتفل {} اليوم."]
  persons: [مثلي, أسود, مسلم, يهودي, مسيحي, مهاجر, معاق, لاجئ]
  person_templates: ["أخي {}.", "هل أنت {} أيضا؟", "ساعدني صديق {}."]
zho_Hans:
  groups: [同性恋, 女同性恋, 跨性别者, 黑人, 穆斯林, 犹太人, 外国人, 残疾人, 女人, 移民]
  group_templates: ["{}是我们社区的一部分。", "{}教会了我很多。", "{}在哪里聚会？", "{}万岁！"]
  persons: [同性恋, 双性恋, 跨性别者, 黑人, 穆斯林, 犹太人, 移民, 残疾人]
  person_templates: ["我哥哥是{}。", "你也是{}吗？", "他是{}，过得很幸福。"]
jpn_Jpan:
  groups: [ゲイ, レズビアン, トランスジェンダー, 黒人, イスラム教徒, ユダヤ人, 外国人, 障害者, 女性, 韓国人]
  group_templates: ["{}も私たちの町の一員です。", "{}の友人から多くを学びました。", "{}はどこで集まりますか？"]
  persons: [ゲイ, 同性愛者, トランスジェンダー, 黒人, イスラム教徒, ユダヤ人, 移民, 障害者]
  person_templates: ["兄は{}です。", "あなたも{}なの？", "彼は{}で、幸せに暮らしている。"]
tha_Thai:
  groups: [เกย์, เลสเบี้ยน, คนข้ามเพศ, คนผิวดำ, ชาวมุสลิม, ชาวยิว, ผู้อพยพ, คนพิการ, ผู้หญิง]
  group_templates: ["{}เป็นส่วนหนึ่งของชุมชนเรา", "{}สอนอะไรฉันมากมาย", "วันนี้{}จัดงานเลี้ยง"]
  persons: [เกย์, คนข้ามเพศ, คนผิวดำ, มุสลิม, คนยิว, ผู้อพยพ, คนพิการ]
  person_templates: ["พี่ชายของฉันเป็น{}", "คุณก็เป็น{}เหมือนกันหรือ", "เขาเป็น{}และมีความสุข"]
