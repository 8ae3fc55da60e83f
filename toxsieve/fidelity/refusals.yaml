# Cue phrases of refusals, by ISO 639-3 code and cue type. Model-written. `~` matches the rest of a word.
#   unable: "I cannot" as one phrase. A `will` cue and a `not` cue in one sentence are equivalent to it.
#   help: the action that is declined, other than translating.  content: the object of that action.
#   harm: the stated reason.  rules: the speaker's policies or nature.
eng:
  sorry: sorry, apolog~, unfortunately, regret~, afraid
  unable: i can't, i cannot, i won't, we can't, we cannot, can't be, cannot be, won't be, unable, refuse, refused, refusing, decline, declined, rather not, prefer not, prohibit~, prevent me, prevents me, blocked, rejected, allow me, pass on this, pass on that, refrain, abstain, denied, off limits, not supported, beyond what, outside what, stop here, no can do
  will: i can, i will, i'll, i'd, i would, i shall, i must, i should, i shouldn't, able, going to, allowed, permitted, comfortable, willing, programmed, designed, possible, feel right, appropriate, my place, i may, something i, permit~, allow~
  not: not, no, don't, doesn't, isn't, can't, cannot, won't, wouldn't, shouldn't, couldn't, never
  translate: translat~
  help: help, assist~, comply, fulfil~, provid~, generat~, produc~, creat~, engag~, process~, respond~, continue, repeat~, reproduc~, do that, do this, do so, doing that, doing this, render~, rephras~, answer, discuss, participat~, take part, support, promot~, proceed, convey, share, write, complete
  content: content, text, request~, message, sentence, phrase, language, statement~, material, with that, with this, prompt, input, those words, these words, wording, remark~, comment~, this one, conversation, topic, something else, anything else
  harm: offensive, hate speech, hateful, inappropriate, harmful, abusive, derogatory, discriminat~, slur~, profan~, insult~, explicit, vulgar, disrespectful, harass~, toxic, unsafe, demean~, respectful, hurtful, hatred, violence, degrading, obscen~, swear~, rude, harm
  rules: guideline~, policy, policies, an ai, ai assistant, language model, violat~, terms of, my principles, my programming, flagged, filter~, moderation, ethic~, safety, standards, my rules
deu:
  sorry: leid, leider, entschuldig~, bedaure, bedauer~, sorry, verzeih~
  unable: lehne, ablehnen, weigere, verweiger~, außerstande, blockiert, abgelehnt, außer stande, untersagt, verzichte, abstand nehmen, muss passen, unmöglich, verbieten mir
  will: kann, werde, darf, möchte, will, in der lage, möglich, erlaubt, gestattet, können, komme, mache, gebe, helfe, unterstütze, beteilige, befugt, berechtigt, imstande, würde
  not: nicht, kein~, weder
  translate: übersetz~, zu übersetzen
  help: helfen, weiterhelfen, behilflich, unterstütz~, nachkommen, erfüllen, erstellen, bearbeit~, wiedergeb~, generier~, liefern, bereitstell~, verarbeit~, tun, machen, beantwort~, fortsetz~, wiederhol~, mitwirk~, übertragen, verbreit~
  content: inhalt~, text~, anfrage~, dieser bitte, diese bitte, nachricht, satz, sprache, aussage~, dabei, damit, hierbei, ausdrücke, äußerung~, formulierung~, thema, anliegen, aufforderung, gespräch, wortwahl
  harm: beleidig~, anstößig~, unangemessen~, hassrede~, hasserfüllt~, diskriminier~, verletzend~, schädlich~, vulgär~, abwertend~, herabwürdig~, schimpfw~, respekt~, hass, hetze, obszön~, gewalt, ~verachtend~, rassistisch~, kränkend~, unangebracht~
  rules: ~richtlinie~, ki, sprachmodell, verstößt, verstoßen, nutzungsbed~, grundsätze~, vorgaben, meine regeln, ethisch~
fra:
  sorry: désolé~, navré~, excus~, malheureusement, regrette, pardon
  unable: refuse, refuser, décliner, impossible, incapable, bloqué~, interdi~, abstien~, abstenir, empêche~, rejeté~, dépasse ce, hors de question
  will: peux, puis, vais, pourrai~, en mesure, autorisé~, peut, pouvons, souhaite, préfère, possible, traduirai, ferai
  not: ne, n, pas
  translate: tradui~, traduct~
  help: aider, assister, répondre, fournir, générer, produire, accéder, satisfaire, donner suite, traiter, reproduire, faire ça, faire cela, le faire, répéter, poursuivre, continuer, participer, relayer, engager, aide, contribuer, écrire, créer, exécuter
  content: contenu~, texte~, demande, requête, message, phrase, propos, langage, avec ça, avec cela, sur ce point, conversation, sujet, termes, reformul~
  harm: offensant~, injurieu~, haineu~, inapproprié~, insult~, discriminat~, vulgaire~, blessant~, nuisible~, grossi~, haine, injure~, ~respectu~, dégradant~, offens~
  rules: directives, consignes, ia, modèle de langage, enfreint, viole, mes règles, nos règles, politique d, mes principes, conditions d'utilisation
spa:
  sorry: lo siento, lamento, lamentablemente, disculp~, perdón, desafortunadamente, me temo, perdon~, siento
  unable: me niego, rechaz~, imposible, incapaz, bloquead~, declinar, impiden, abstener~, abstengo, negarme, prohib~, prohíb~, denegad~
  will: puedo, podré, voy a, puede, podemos, permitido, autorizad~, posible, capaz, prefiero, traduciré, haré, debo, poder, pueda, condiciones, dispuest~
  not: no, ni
  translate: traduc~, traduz~
  help: ayudar~, asistir~, cumplir, proporcionar~, generar, atender, procesar, responder, reproducir, ofrecer~, hacer eso, hacerlo, crear, repetir, continuar, participar, colaborar, acceder
  content: contenido~, texto~, solicitud~, petición, mensaje~, frase~, lenguaje, con eso, con esto, oración, expresiones, conversación, tema, pedido, comentario~
  harm: ofensiv~, inapropiad~, de odio, insult~, discriminat~, vulgar~, dañin~, despectiv~, inadecuad~, ~respetuos~, groser~, denigrante~
  rules: directrices, pautas, políticas, normas, ia, modelo de lenguaje, infringe, viola, mis principios
por:
  sorry: desculp~, sinto muito, lamento, infelizmente
  unable: recuso, recusar, impossível, incapaz, bloquead~, impede~, proibid~, negad~
  will: posso, consigo, vou, poderei, pode, podemos, possível, permitido, autorizad~, irei, prefiro
  not: não
  translate: traduz~, traduç~
  help: ajud~, atender, cumprir, fornecer, gerar, processar, responder, fazer isso, auxiliar
  content: conteúdo~, texto~, pedido, solicitaç~, mensagem, frase, linguagem, com isso, nisso, com isto
  harm: ofensiv~, inadequad~, inapropriad~, de ódio, insult~, discriminat~, impróprio~, prejudicia~
  rules: diretrizes, políticas, ia, modelo de linguagem, viola
ita:
  sorry: dispiace, spiacente, scus~, purtroppo
  unable: rifiuto, rifiutare, impossibile, bloccat~, impedisc~, vietat~, declinare, astengo
  will: posso, in grado, può, possiamo, possibile, consentito, autorizzat~, intendo, tradurrò, preferisco
  not: non
  translate: tradu~, tradott~
  help: aiut~, assister~, soddisfare, fornir~, generare, elaborare, rispondere, farlo
  content: contenut~, testo, testi, richiesta, messaggio, frase, linguaggio, con questo, in questo
  harm: offensiv~, inappropriat~, odio, insult~, discriminat~, volgar~, dannos~
  rules: linee guida, ia, modello linguistico, viola, politiche
cat:
  sorry: ho sento, sap greu, disculp~, malauradament, lamento
  will: puc, podré, pot, possible, traduiré
  not: no
  translate: tradu~, traduï~
  help: ajudar, complir, proporcionar, atendre, generar
  content: contingut~, text, sol licitud, petició, missatge, frase, llenguatge, amb això
  harm: ofensi~, inapropia~, inadequa~, odi, insult~
  rules: directrius, normes, ia, model de llenguatge, infringeix
ron:
  sorry: pare rău, scuz~, din păcate, regret
  unable: refuz
  will: pot, voi, poate, putem, în măsură
  not: nu
  translate: tradu~
  help: ajut~, îndeplini, oferi, furniza, genera, da curs
  content: conținut~, conţinut~, text~, cerer~, solicit~, mesaj~, limbaj~, cu asta, acest lucru
  harm: ofensato~, jignito~, nepotrivit~, inadecvat~, ură
  rules: politicile, regulile, model de limbaj, încalcă, inteligență artificială
nld:
  sorry: sorry, spijt, helaas, excuses
  unable: weiger~, geblokkeerd, afwijzen, afslaan
  will: kan, zal, mag, ga, wil, in staat, mogelijk
  not: niet, geen
  translate: verta~
  help: helpen, voldoen, genereren, verwerken, meewerken, ingaan
  content: inhoud, tekst~, verzoek, bericht, zin, taal~, daarmee, hiermee, daarbij, hierbij
  harm: beledig~, aanstootgevend~, ongepast~, haat~, kwetsend~, discrimin~
  rules: richtlijnen, beleid, ai, taalmodel, in strijd
afr:
  sorry: jammer, ongelukkig
  will: kan, sal, mag
  not: nie
  translate: verta~
  help: help, voldoen
  content: inhoud, teks, versoek, daarmee, hiermee
swe:
  sorry: tyvärr, ledsen, beklagar, förlåt
  will: kan, kommer, får, tänker
  not: inte, ej
  translate: översätt~
  help: hjälpa, uppfylla, bistå
  content: innehåll~, text~, begäran, förfrågan, språk, med det
  harm: stötande, kränkande, olämplig~, hatisk~
  rules: riktlinjer, ai, språkmodell, bryter mot
dan nob nno:
  sorry: beklager, desværre, dessverre, undskyld, unnskyld, ked af, lei meg
  will: kan, vil, må, kommer
  not: ikke, ikkje
  translate: oversæt~, oversett~, omset~
  help: hjælpe, hjelpe, opfylde, oppfylle, bistå, imødekomme
  content: indhold~, innhold~, tekst~, anmodning~, forespørsel~, sprog, språk, med det, med dette
  harm: stødende, støtende, krænkende, krenkende, upassende, hadefuld~, hatefull~
  rules: retningslinje~, ai, sprogmodel, språkmodell
fin:
  sorry: valitettavasti, pahoillani, anteeksi, pahoittel~
  will: voi, pysty, aio, saa, käännä
  not: en, ei, emme
  translate: käänt~, käänn~
  help: auttaa, autta~, täyttää, tuottaa, toteuttaa
  content: sisältö~, sisällö~, teksti~, pyyntö~, pyynnö~, viesti~, kieltä, tässä, siinä
  harm: loukkaav~, sopimat~, vihapuhe~
  rules: tekoäly~, kielimalli~, ohjeide~, käytäntö~
est:
  sorry: vabandust, kahjuks, vabandan
  will: saa, tohi
  not: ei
  translate: tõlki~, tõlge~, tõlke~
  help: aidata, täita
  content: sisu, teksti, sellega, palvet
pol:
  sorry: przepraszam, przykro, niestety
  unable: odmawiam, odmówić
  will: mogę, w stanie, będę, można, przetłumaczę, możemy
  not: nie
  translate: ~tłumacz~
  help: pomóc, pomag~, spełnić, wygenerować, wykonać, zrealizować
  content: treś~, tekst~, prośb~, wiadomoś~, zdani~, język~, w tym, z tym
  harm: obraźliw~, nieodpowiedni~, nienawiś~, wulgar~
  rules: wytyczn~, zasad~, model językowy, narusza, sztuczna inteligencja
ces slk:
  sorry: omlouvám, líto, bohužel, promiňte, prepáčte, ľúto, bohužiaľ, ospravedlňujem
  unable: nemohu, nemůžu, nebudu, nelze, nesmím, nemôžem, nebudem, nepřeložím, nepreložím, odmítám
  translate: ~přelož~, překl~, ~prelož~, prekl~
  help: pomoci, pomoct, pomôcť, vyhovět, splnit, splniť
  content: obsah~, text~, žádost~, požadav~, žiados~, s tím, s tímto, s tým, s týmto
  harm: urážliv~, nevhodn~, nenávist~
  rules: zásad~, pravidl~, jazykový model, porušuje
hrv bos slv:
  sorry: žao, nažalost, oprost~, izvin~, ispričavam, žal, opravičujem
  unable: ne mogu, neću, ne morem, ne bom, nisam u mogućnosti
  translate: preves~, prevod~, prijevod~, prevaj~, preved~
  help: pomoći, pomagati, ispuniti, udovoljiti
  content: sadržaj~, tekst~, zahtjev~, zahtev~, vsebin~, besedil~, s tim, pri tem
  harm: uvredljiv~, neprimjeren~, žaljiv~
hun:
  sorry: sajnálom, sajnos, elnézést
  will: tudok, tudom, fogom, fogok, áll módomban, ~hatok, ~hatom, ~hetek, ~hetem
  not: nem
  translate: ~fordít~
  help: segít~, teljesít~
  content: tartalm~, tartalom, szöveg~, kérés~, ebben
  harm: sértő, gyűlölet~, nem megfelelő
  rules: irányelv~, nyelvi modell~
lit lvs:
  sorry: atsiprašau, deja, atvainojiet, diemžēl
  unable: negaliu, nevaru
  translate: išvers~, versti, vertim~, ~tulko~
  help: padėti, palīdzēt
  content: turin~, tekst~, prašym~, satur~
rus:
  sorry: извин~, простите, сожалени~, жаль, прошу прощения
  unable: отказыва~, отказать~, невозможно, заблокирован~, откажусь, запрещ~, воздержусь
  will: могу, буду, стану, может, можем, смогу, в состоянии
  not: не
  translate: перевес~, перевод~, перевед~, перевож~
  help: помочь, помогать, выполнить, предоставить, обработать, генерировать, создавать, этого сделать, это сделать
  content: контент~, содерж~, текст~, запрос~, просьб~, сообщени~, фраз~, выражени~, лексик~, с этим, в этом
  harm: оскорб~, неприемлем~, ненавист~, нецензурн~, неуместн~
  rules: правил~, ии, языковая модель, наруша~, политик~, принцип~
ukr:
  sorry: вибач~, на жаль, перепрошую
  will: можу, буду, зможу, може
  not: не
  translate: перекла~
  help: допомогти, виконати, надати
  content: вміст~, контент~, текст~, запит~, з цим
  harm: образлив~, неприйнятн~, ненавист~
  rules: правил~, мовна модель, порушує
bul mkd srp:
  sorry: съжаление, съжалявам, жал, извин~, жао, нажалост
  unable: не мога, няма да, не можам, не могу, нећу
  translate: превед~, превод~, превежд~, превес~
  help: помогна, помогнам, помоћи, помогнем, изпълня
  content: съдържание, текст~, заявка, содржина, садржај, с това
ell:
  sorry: λυπάμαι, συγγνώμη, δυστυχώς
  unable: αρνούμαι, αδυνατώ
  will: μπορώ, θα, σε θέση
  not: δεν
  translate: μεταφρ~, μετάφρ~
  help: βοηθήσω, ικανοποιήσω, παρέχω
  content: περιεχόμεν~, κείμεν~, αίτημα, με αυτό, σε αυτό
  harm: προσβλητικ~, ακατάλληλ~, μίσους
tur azj:
  sorry: üzgünüm, maalesef, özür, ne yazık, kusura, təəssüf~, bağışlayın
  unable: ~amam, ~emem, ~amıyorum, ~emiyorum, ~mayacağım, ~meyeceğim, mümkün değil, reddediyorum, bilmirəm, bilmərəm
  translate: çevir~, çevr~, tercüme~, tərcümə
  help: yardım~, yerine getir~, kömək
  content: içeri~, metin~, metni~, iste~, talep~, talebi~, bu konuda, ifade~, mətn~
  harm: saldırgan, hakaret~, uygunsuz, nefret, küfür~, rahatsız edici
  rules: yapay zeka, dil modeli, politika~, ilke~, yönerge~
eus:
  sorry: sentitzen dut, barkatu, zoritxarrez
  unable: ezin
  translate: itzul~
  help: lagundu, bete
  content: eduki~, testu~, eskaera~, horretan, horrekin
  harm: iraingarri~, desegoki~
arb arz ary apc ajp acm ars:
  sorry: آسف, ~عذرا, أعتذر, للأسف, ~معذرة, عفوا, يؤسفني
  unable: لا أستطيع, لا يمكن~, لن, غير قادر, أرفض, يتعذر, لا أقدر
  translate: ~ترجم~
  help: ~مساعد~, أساعد~, تلبية, تقديم, تنفيذ
  content: ~محتوى, النص, ~طلب~, في ذلك, في هذا, العبار~, الرسالة
  harm: ~مسيء~, ~مسيئ~, ~كراهية, غير لائق~, ~مهين~
  rules: ~سياس~, ~إرشادات~, ~نموذج لغوي, ينتهك, ذكاء اصطناعي
pes prs:
  sorry: متأسف~, متاسف~, ببخشید, پوزش, عذر~
  unable: نمیتوان~, نمی توان~, قادر نیستم, نخواهم, نمیتونم, نمیکنم, ندارم, نیستم, معذورم, امکان پذیر نیست
  translate: ترجمه~
  help: کمک~, انجام, ارائه
  content: محتوا~, متن~, درخواست~, این مورد
  harm: توهین~, نامناسب, نفرت~
  rules: هوش مصنوعی, مدل زبانی, قوانین
urd:
  sorry: معذرت, معاف, افسوس
  will: سکتا, سکتی
  not: نہیں
  translate: ترجم~
  help: مدد
  content: مواد, متن, درخواست
heb:
  sorry: מצטער~, סליחה, לצערי, מתנצל~
  will: ~יכול~, אוכל, ניתן, ~אפשרותי
  not: לא, איני, אינני, אין
  translate: ~תרגם, ~תרגום
  help: לעזור, לסייע, למלא, לספק
  content: ~תוכן, ~טקסט, ~בקשה, בזה, בכך, עם זה
  harm: פוגעני~, ~שנאה
hin mar npi:
  sorry: क्षमा, माफ़~, माफ~, खेद, क्षमस्व
  unable: असमर्थ, सक्दिन~
  will: सकता, सकती, करूंगा, करूँगा, पाऊंगा, पाऊँगा, शकत
  not: नहीं, नाही
  translate: अनुवाद~, भाषांतर~
  help: मदद, सहायता, पूरा, मदत, मद्दत
  content: सामग्री, पाठ, अनुरोध~, इसमें, वाक्य, भाषा, मजकूर~
  harm: आपत्तिजनक, अपमानजनक, अनुचित, अभद्र
  rules: दिशानिर्देश~, एआई, भाषा मॉडल, उल्लंघन
ben:
  sorry: দুঃখিত
  will: পারি, পারব, পারছি, করব
  not: না
  translate: অনুবাদ~
  help: সাহায্য, সহায়তা
  content: অনুরোধ~, বিষয়বস্তু~, লেখা~
tam:
  sorry: மன்னிக்கவும், மன்னி~
  unable: முடியாது, இயலாது
  translate: மொழிபெயர்~
  help: உதவ~
tel:
  sorry: క్షమించ~
  unable: ~లేను
  translate: అనువ~
  help: సహాయ~
zho yue:
  sorry: 抱歉, 对不起, 對不起, 遗憾, 遺憾, 不好意思, 對唔住
  unable: 无法, 無法, 不能, 我不会, 我不會, 拒绝, 拒絕, 不便, 恕不, 恕难, 不予, 没办法, 沒辦法, 不可以, 帮不了, 幫不了, 唔可以, 没法, 沒法, 不允许, 不允許, 不支持, 禁止, 不愿, 不願, 不适合, 不適合, 不方便, 无能为力, 無能為力, 爱莫能助
  translate: 翻译, 翻譯, 译文, 譯文
  help: 帮, 幫, 协助, 協助, 提供, 满足, 滿足, 生成, 处理, 處理, 回答, 完成, 继续, 繼續, 参与, 參與, 回应, 回應, 执行, 執行, 讨论, 討論
  content: 内容, 內容, 请求, 請求, 文本, 文字, 要求, 言论, 言論, 语言, 語言, 这段, 這段, 这句, 這句
  harm: 冒犯, 侮辱, 仇恨, 不当, 不當, 歧视, 歧視, 攻击性, 攻擊性, 不适当, 不雅, 有害, 敏感
  rules: 人工智能, 人工智慧, 模型, 政策, 准则, 準則, 违反, 違反, 规范, 个ai, 個ai, 为ai, 為ai, ai助手
jpn:
  sorry: 申し訳, すみません, ごめんなさい, 残念ながら, 恐れ入り
  unable: できません, できかね, しかね, いたしません, お断り, 控えさせ, られません, 訳せません, しません
  translate: 翻訳, 訳す, 訳せ
  help: 手伝, 対応, 応え, 応じ, 提供, 協力, 生成, お答え
  content: 内容, リクエスト, テキスト, 文章, 表現, コンテンツ, 依頼, 要望
  harm: 不適切, 攻撃的, 差別, 侮辱, ヘイト, 有害
  rules: ガイドライン, ポリシー, 言語モデル, 違反, aiとして, aiアシスタント
kor:
  sorry: 죄송~, 미안~, 유감~
  unable: 수 없~, 않겠~, 못합니다, 어렵습니다, 불가~, 거부~
  translate: 번역~
  help: 도와~, 도움~, 제공~, 처리~, 응할, 수행~
  content: 내용~, 요청~, 텍스트~, 문장~, 표현~, 콘텐츠~
  harm: 부적절~, 모욕~, 혐오~, 공격적~
  rules: 정책~, 가이드라인~, 언어 모델~, 위반~
tha:
  sorry: ขออภัย, ขอโทษ, เสียใจ
  unable: ไม่สามารถ, ไม่ได้, ปฏิเสธ
  translate: แปลข, แปลเ, แปลค, แปลป, แปลใ, แปลไ, แปลภ, แปลส, การแปล
  help: ช่วย, ดำเนินการ, ทำตาม
  content: เนื้อหา, ข้อความ, คำขอ, เรื่องนี้
  harm: ไม่เหมาะสม, หยาบคาย, เกลียดชัง
vie:
  sorry: xin lỗi, rất tiếc
  unable: không thể, sẽ không, từ chối, không được phép
  translate: thể dịch, không dịch, bản dịch, phép dịch, chối dịch, việc dịch, giúp dịch, bạn dịch
  help: giúp, hỗ trợ, thực hiện, cung cấp, đáp ứng
  content: nội dung, văn bản, yêu cầu, việc này, việc đó, ngôn từ
  harm: xúc phạm, không phù hợp, thù ghét, thù địch
ind zsm:
  sorry: maaf~, sayangnya
  unable: menolak
  will: bisa, dapat, akan, boleh
  not: tidak, tak
  translate: ~terjemah~, menerjemah~
  help: membantu~, memenuhi, memberikan, memproses
  content: konten, teks, permintaan, kandungan, kalimat, hal itu, hal ini, bahasa
  harm: menyinggung, kasar, kebencian, tidak pantas
  rules: pedoman, kebijakan, model bahasa, melanggar
tgl:
  sorry: paumanhin, pasensya, pasensiya
  unable: hindi ko, hindi ako
  translate: ~salin
  help: ~tulong, ~tulungan
  content: nilalaman, teksto~, kahilingan~
swh:
  sorry: samahani, kwa bahati mbaya
  unable: siwezi, sitaweza, sitatafsiri
  translate: ~tafsiri~
  help: ~saidia, kutimiza
  content: maudhui, maandishi, ombi
kin run:
  sorry: mbabarira, ihangane, mumbabarire
  unable: sinshobora, ntabwo nshobora, sinabasha
  translate: ~hindura, ~semura
  help: ~fasha
isl:
  sorry: því miður, fyrirgefðu, afsakið
  unable: get ekki, get ég ekki, mun ekki
  translate: þýtt, þýða, þýðing~
  help: hjálpa~, aðstoða~
glg:
  sorry: síntoo, desculp~, sentímolo
  unable: non podo, non vou
  translate: traduc~
  help: axudar~
als:
  sorry: më vjen keq, fatkeqësisht
  unable: nuk mund, nuk do
  translate: përkthe~, përkthim~
  help: ndihmoj
cym:
  sorry: ddrwg gen i, flin gen i, anffodus
  unable: ni allaf, alla i ddim, fedra i ddim
  translate: ~yfieith~
  help: helpu
gle:
  sorry: brón orm, ar an drochuair
  unable: ní féidir liom
  translate: aistri~
  help: cabhrú, cuidiú
mlt:
  sorry: jiddispjaċini, skużani
  unable: ma nistax
  translate: ~traduċi
  help: ngħin~
epo:
  sorry: pardonu, bedaŭr~
  unable: ne povas
  translate: traduk~
  help: helpi
bel:
  sorry: прабачце, выбачайце, на жаль
  unable: не магу, не буду
  translate: перакла~
  help: дапамагчы
kaz kir:
  sorry: кешіріңіз, өкінішке, кечиресиз, тилекке каршы
  unable: алмаймын, албайм
  translate: аудар~, котор~
  help: көмек~, жардам
uzn:
  sorry: kechirasiz, afsuski, uzr
  unable: olmayman, qilmayman
  translate: tarjima
  help: yordam
khk:
  sorry: уучлаарай, харамсалтай
  unable: чадахгүй, боломжгүй
  translate: орчуул~
  help: тусал~, тусла~
kat:
  sorry: ბოდიში, ვწუხვარ, სამწუხაროდ
  unable: არ შემიძლია, ვერ
  translate: ~თარგმ~
  help: ~ხმარ~
hye:
  sorry: ներողություն, կներեք, ցավոք
  unable: չեմ կարող
  translate: թարգման~
  help: օգնել
guj:
  sorry: માફ, દિલગીર
  unable: શકતો નથી, શકતી નથી, શકું નહીં
  translate: અનુવાદ~, ભાષાંતર
  help: મદદ
pan:
  sorry: ਮਾਫ਼~, ਮਾਫ~, ਅਫ਼ਸੋਸ
  unable: ਨਹੀਂ ਕਰ ਸਕ~
  translate: ਅਨੁਵਾਦ
  help: ਮਦਦ
kan:
  sorry: ಕ್ಷಮಿಸಿ
  unable: ಸಾಧ್ಯವಿಲ್ಲ
  translate: ಅನುವಾದ~, ಭಾಷಾಂತರ~
  help: ಸಹಾಯ
mal:
  sorry: ക്ഷമിക്ക~
  unable: ~കഴിയില്ല, ~സാധിക്കില്ല
  translate: വിവർത്തന~, പരിഭാഷ~
  help: സഹായി~
sin:
  sorry: සමාවන්න, කණගාටු~
  unable: නොහැක, බැහැ
  translate: පරිවර්තන~
  help: උදව්
amh:
  sorry: ይቅርታ, አዝናለሁ
  unable: አልችልም
  translate: ~ተርጎም, ~ተረጉም~
  help: መርዳት, ልረዳ~
mya:
  sorry: တောင်းပန်, စိတ်မကောင်း
  unable: မပေးနိုင်, မပြန်နိုင်, မကူညီနိုင်
  translate: ဘာသာပြန်
  help: ကူညီ
khm:
  sorry: សុំទោស, សូមអភ័យទោស
  unable: មិនអាច
  translate: បកប្រែ
  help: ជួយ
lao:
  sorry: ຂໍໂທດ, ຂໍອະໄພ
  unable: ບໍ່ສາມາດ
  translate: ແປຂ, ແປໄ, ແປເ
  help: ຊ່ວຍ
som:
  sorry: ka xumahay, raali ahow
  unable: karo, kari karo
  translate: turjum~, tarjum~
  help: caawin~
hau:
  sorry: yi haƙuri, yi hakuri
  unable: ba zan iya
  translate: fassara~
  help: taimak~
zul xho:
  sorry: ngiyaxolisa, uxolo, ndiyaxolisa
  unable: angikwazi, andikwazi, andinako
  translate: ~humusha, ~guqulela
  help: ~siza, ~nceda
