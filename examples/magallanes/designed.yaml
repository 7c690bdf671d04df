# A toolhone plan. Loading it starts the programs that it names.
# Edit it freely: 'toolhone curate' keeps every edit that you add, change or comment on.
version: 1

target: agent

new_tools: hold

sources:
  - name: tools
    path: tools.py

layout:
  precedents: 5
  embedder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2

edits:
  - describe: agregar_cita
    description: Agrega al informe una cita textual de un documento.
    reason: designed by a large model
    tokens: 2
    auto: adfc3901
  - describe: agregar_referencia
    description: Agrega un documento a la bibliografía del informe (fuentes, obras citadas).
    reason: designed by a large model
    tokens: 12
    auto: a6e8d621
  - describe: buscar_por_anio
    description: Lista lo publicado en un año que indica el usuario. Para saber el año de un documento, usa obtener_dato.
    reason: designed by a large model
    tokens: 16
    auto: af791da3
  - describe: escribir_seccion
    description: Redacta un apartado del informe con encabezado y contenido. Para titular el informe, usa agregar_titulo_o_texto.
    parameters:
      titulo: ''
      contenido: Texto en Markdown.
    reason: designed by a large model
    tokens: 0
    auto: ab36af98
  - rename: buscar_por_anio
    to: listar_publicados_en_anio
    reason: designed by a large model
    tokens: 2
    auto: ac5c535a
  - merge: leer_documento
    description: Lee un documento completo o su resumen, introducción, conclusión, índice, notas, bibliografía o cronología.
    selector: parte
    members:
      completo: leer
      resumen: leer_resumen
      introduccion: leer_introduccion
      conclusion: leer_conclusion
      indice: leer_indice
      notas: leer_notas
      bibliografia: leer_bibliografia
      cronologia: leer_cronologia
    explain:
      completo: ''
      resumen: ''
      introduccion: ''
      conclusion: ''
      indice: lista de capítulos
      notas: ''
      bibliografia: obras que cita
      cronologia: sucesos por fecha
    parameters:
      doc_id: Como D1.
    several: true
    reason: designed by a large model
    tokens: -233
    auto: acc7b436
  - merge: agregar_enlace_o_imagen
    description: Agrega al informe un enlace o una imagen desde una URL.
    selector: elemento
    members:
      enlace: agregar_enlace
      imagen: agregar_imagen
    explain:
      enlace: ''
      imagen: se ve incrustada
    reason: designed by a large model
    tokens: -21
    auto: ab1c4012
  - merge: obtener_dato
    description: 'Da un dato de un documento (como D1): título, autor, cuándo se publicó, editorial, idioma, licencia, tipo, signatura, temas o extensión.'
    selector: dato
    members:
      titulo: obtener_titulo
      autor: obtener_autor
      anio: obtener_anio
      editorial: obtener_editorial
      idioma: obtener_idioma
      licencia: obtener_licencia
      tipo: obtener_tipo
      signatura: obtener_signatura
      temas: obtener_temas
      extension: obtener_extension
    explain:
      titulo: ''
      autor: ''
      anio: ''
      editorial: quién lo publicó
      idioma: ''
      licencia: derechos, reutilización
      tipo: libro, tesis…
      signatura: código, estantería
      temas: palabras clave
      extension: longitud, cuántas palabras
    reason: designed by a large model
    tokens: -298
    auto: a05ff501
  - merge: buscar_documentos
    description: Busca en la biblioteca por consulta libre, título, autor, tema, lugar, personaje, tipo, editorial o frase. Úsala para preguntas sin id de documento.
    selector: criterio
    members:
      libre: buscar
      titulo: buscar_por_titulo
      autor: buscar_por_autor
      tema: buscar_por_tema
      lugar: buscar_por_lugar
      personaje: buscar_por_personaje
      tipo: buscar_por_tipo
      editorial: buscar_por_editorial
      frase: buscar_por_frase
    explain:
      libre: si no encaja otro criterio
      titulo: ''
      autor: escrito o firmado por
      tema: ''
      lugar: ''
      personaje: persona mencionada
      tipo: tesis, crónica…
      editorial: ''
      frase: texto literal
    renamed:
      buscar:
        consulta: valor
      buscar_por_titulo:
        titulo: valor
      buscar_por_autor:
        autor: valor
      buscar_por_tema:
        tema: valor
      buscar_por_lugar:
        lugar: valor
      buscar_por_personaje:
        personaje: valor
      buscar_por_tipo:
        tipo: valor
      buscar_por_editorial:
        editorial: valor
      buscar_por_frase:
        frase: valor
    parameters:
      valor: Qué buscar.
    reason: designed by a large model
    tokens: -265
    auto: af648ea6
  - merge: leer_por_numero
    description: Lee el capítulo o párrafo número N de un documento. Para índice o cronología, usa leer_documento.
    selector: unidad
    members:
      capitulo: leer_capitulo
      parrafo: leer_parrafo
    explain:
      capitulo: ''
      parrafo: ''
    reason: designed by a large model
    tokens: -24
    auto: a9df945f
  - merge: agregar_titulo_o_texto
    description: Escribe en el informe su título, un subtítulo, párrafo, viñeta o nota al pie nueva. Para ver notas de un documento, usa leer_documento.
    selector: formato
    members:
      titulo: agregar_titulo
      subtitulo: agregar_subtitulo
      parrafo: agregar_parrafo
      vineta: agregar_vineta
      nota_al_pie: agregar_nota
    explain:
      titulo: nombre del informe
      subtitulo: ''
      parrafo: ''
      vineta: ''
      nota_al_pie: ''
    reason: designed by a large model
    tokens: -104
    auto: a11bbbe9

team:
  specialists:
    biblioteca:
      description: Buscar y leer documentos de la biblioteca y consultar sus fichas.
      tools:
        - buscar
        - buscar_por_titulo
        - buscar_por_autor
        - buscar_por_tema
        - buscar_por_lugar
        - buscar_por_personaje
        - buscar_por_tipo
        - buscar_por_editorial
        - buscar_por_frase
        - buscar_por_anio
        - leer
        - leer_resumen
        - leer_introduccion
        - leer_conclusion
        - leer_indice
        - leer_notas
        - leer_bibliografia
        - leer_cronologia
        - leer_capitulo
        - leer_parrafo
        - obtener_titulo
        - obtener_autor
        - obtener_anio
        - obtener_editorial
        - obtener_idioma
        - obtener_licencia
        - obtener_tipo
        - obtener_signatura
        - obtener_temas
        - obtener_extension
    informe:
      description: Redactar el informe con secciones, texto, citas, referencias, enlaces e imágenes.
      tools:
        - escribir_seccion
        - agregar_titulo
        - agregar_subtitulo
        - agregar_parrafo
        - agregar_vineta
        - agregar_nota
        - agregar_cita
        - agregar_referencia
        - agregar_enlace
        - agregar_imagen

evidence:
  selector: openai-chat:smollm3
  verdict: better
  p: 0.01667
  gained: 25
  lost: 10
  tool_choice: required
  test_cases: 84
  dev_cases: 62
  before:
    layout: original
    tools: 40
    tokens: 1867
    prompt_tokens: 3002.0
    bill: 0.00158
    scored: 84
    errors: 0
    whole_calls: 41
    right: 43
    accuracy: 0.5119
    interval:
      - 0.4069
      - 0.6159
  after:
    layout: curated
    tools: 10
    tokens: 954
    prompt_tokens: 1623.0
    bill: 0.001823
    scored: 84
    errors: 0
    whole_calls: 56
    right: 57
    accuracy: 0.6786
    interval:
      - 0.5728
      - 0.7687
  trials:
    - candidate: prototype
      accepted: true
      why: ''
      right: 43
      scored: 62
      tokens: 1578
      bill: 0.001784
    - candidate: redesign 1
      accepted: true
      why: 6 gained, 3 lost, bill -1%
      right: 46
      scored: 62
      tokens: 1624
      bill: 0.001767
    - candidate: redesign 2
      accepted: false
      why: 2 gained, 6 lost, bill -0%
      right: 42
      scored: 62
      tokens: 1639
      bill: 0.001764
  dropped: {}

examples:
  buscar:
    - Necesito material para saber cuánto costó la expedición y si dio ganancias
    - Quiero averiguar qué pasó con la nave que se dio la vuelta
    - No sé por dónde empezar, encuéntrame cualquier cosa de la primera vuelta al mundo
    - 'Haz una búsqueda general: raciones agua podrida ratas'
  leer:
    - Muéstrame el documento D7 sin recortar nada
    - Necesito la versión íntegra de D2 para revisarla con calma
  escribir_seccion:
    - Redacta un apartado llamado «El motín» que cuente que tres naves se rebelaron en San Julián
    - 'Crea en el informe la sección Antecedentes con este texto: Portugal dominaba la ruta africana.'
    - necesito una sección sobre el escorbuto, con su encabezado y un par de frases
    - Mete un capítulo en mi trabajo que se titule Las Molucas y explique el comercio del clavo
  buscar_por_titulo:
    - ¿Tenemos un libro que se llama El precio del clavo?
    - Localiza la obra titulada «Dieciocho hombres»
    - ¿Qué id tiene «El paso de Todos los Santos»?
  buscar_por_autor:
    - Todo lo firmado por Colectivo Nao, por favor
    - obras cuyo autor sea Aula del Estrecho
    - ¿Hay algo redactado por el propio Pigafetta?
    - Me gustó cómo escribe el Seminario de Cartografía, ¿tienen más textos suyos?
    - Quiero ver qué más salió de la pluma del Colectivo Nao
  buscar_por_anio:
    - ¿Tenemos algo que haya salido en 2019?
    - 'Filtra el catálogo por año de edición: 2021'
    - Lístame lo editado durante 2020
  buscar_por_tema:
    - Obras etiquetadas con «especias»
    - documentos que traten de salud
  buscar_por_lugar:
    - ¿Qué textos transcurren en la Patagonia?
    - ¿Hay algo ambientado en las islas Molucas?
    - documentos donde salga el puerto de Sanlúcar
    - 'Busca por ubicación geográfica: Cabo Verde'
  buscar_por_personaje:
    - ¿En qué documentos sale Elcano?
    - ¿Dónde se menciona a Enrique de Malaca?
  buscar_por_tipo:
    - ¿Tenéis alguna tesis?
    - Solo quiero crónicas, enséñame cuáles hay
    - 'Filtra por género: crónica'
  buscar_por_editorial:
    - ¿Tenemos más cosas de la casa editora Astrolabio?
    - Todo lo que haya editado Libros del Sur
    - ¿Cuántas obras nos llegaron de la editora Astrolabio?
  buscar_por_frase:
    - ¿Dónde dice exactamente "el cuero de las vergas"?
    - Encuentra el texto que contiene literalmente «un viaje de negocios»
    - 'rastrea estas palabras tal cual: mar en calma'
    - Recuerdo la expresión "treinta y ocho días" pero no dónde la leí
    - Coincidencia exacta de «quemaron la Concepción»
    - ¿En cuál aparece, palabra por palabra, "víveres para dos años"?
  leer_resumen:
    - Quiero una idea rápida de D7 antes de leerlo
    - ¿Qué dice el resumen de D1?
  leer_introduccion:
    - Léeme la introducción del D5
    - Enséñame solo la apertura de D2, lo que va antes de los capítulos
    - Las palabras preliminares del D4, por favor
  leer_conclusion:
    - ¿Cómo termina el D2?
    - Dime el balance final que hace D3
    - Sáltate todo y dame las conclusiones de D1
    - ¿Cuál es el desenlace en D5?
  leer_capitulo:
    - Léeme el capítulo 2 de D5
    - Ya acabé el capítulo uno de D6, pásame el siguiente
    - Abre D4 por el capítulo tres
    - Necesito repasar el primer capítulo del D2
  leer_parrafo:
    - ¿Qué pone en el segundo párrafo del D6?
    - D1, párr. 3
    - Me citan el quinto párrafo de D7, quiero comprobarlo
    - Solo el párrafo número dos del documento D4
  leer_indice:
    - ¿Qué capítulos tiene D3?
    - ¿Cómo está organizado el D7?
    - Quiero ver el sumario con los apartados de D2
  leer_notas:
    - Muéstrame las aclaraciones que trae el D2
    - anotaciones del D6
    - Quiero ver la letra pequeña a pie de página en D7
    - ¿Hay apostillas o comentarios al margen en el D3?
  leer_bibliografia:
    - Dame la bibliografía del D7
    - Comprueba si D2 tiene a Pigafetta entre las obras citadas
  leer_cronologia:
    - Quiero los acontecimientos de D3 ordenados por día
    - ¿Qué pasó y cuándo, según el D1?
    - Sácame la secuencia temporal de sucesos de D4
  agregar_titulo:
    - Mi trabajo se va a llamar Rumbo a las Molucas, ponlo arriba del todo
    - 'pon de título principal: Tres años de mar'
    - El informe aún no tiene nombre; que sea "Magallanes y Elcano"
    - Como título general usa «Un océano inesperado»
  agregar_subtitulo:
    - Pon un subtítulo que diga «La travesía»
    - Ahora un H2 con Fuentes primarias
    - 'Separa lo que viene con un ladillo: El regreso'
  agregar_parrafo:
    - escribe a continuación que solo regresaron dieciocho hombres
    - 'Continúa la redacción: Nadie esperaba un océano tan grande.'
  agregar_vineta:
    - pon un bullet con "falta de agua"
    - 'Un ítem más en la enumeración: motín de San Julián'
    - Apunta con guion, como elemento de lista, «clavo y canela»
    - En el listado de causas incluye el frío
    - Agrega el punto "deserción de la San Antonio" a los que ya hay
  agregar_cita:
    - 'Cita textualmente del D4: «La galleta se volvió polvo»'
    - Incluye entre comillas "era un viaje de negocios", que es de D1
    - Quiero un blockquote con «Magallanes cayó en la orilla», fuente D5
    - Mete la cita "El clavo crecía en unas pocas islas" (D6)
  agregar_nota:
    - 'Pon una nota al pie: las cifras varían según la fuente'
    - añade una nota diciendo que las fechas son del calendario juliano
    - 'Esto que no vaya en el cuerpo sino abajo, como aclaración: Elcano era de Guetaria'
    - Inserta una llamada con la observación «dato sin confirmar»
    - 'Footnote: Pigafetta viajaba como sobresaliente'
    - Deja una anotación al pie explicando qué es una nao
  agregar_referencia:
    - Añade la ficha bibliográfica de D6 al trabajo
    - apunta D1 entre las fuentes consultadas
    - Falta D7 en mi lista de obras citadas
    - Dale crédito a D4 en el apartado de fuentes
  agregar_enlace:
    - Enlaza <url> en el informe
    - 'añade un hipervínculo al museo naval: <url>'
    - Quiero que se pueda hacer clic en "diario" y lleve a <url>
    - Remite al lector a la página <url>
  agregar_imagen:
    - Que se vea el grabado <url> en el trabajo
    - Incrusta la lámina <url>
  obtener_titulo:
    - ¿Cómo se llama el D4?
    - ¿Qué nombre lleva en portada el documento D7?
    - Recuérdame a qué libro corresponde D5
  obtener_autor:
    - ¿Quién firma D7?
    - Dime el autor de D6
  obtener_anio:
    - ¿Cuándo se publicó el D7?
    - ¿Es reciente D4 o ya tiene años?
    - Necesito saber cuándo salió D6
    - ¿El D3 es anterior a 2021?
    - Para la ficha me falta el año de D5
  obtener_editorial:
    - ¿Quién publicó el D6?
    - sello editor de D4
    - ¿En qué casa se editó D2?
    - Quiero pedir ejemplares de D7, ¿quién lo edita?
  obtener_idioma:
    - ¿En qué idioma está D5?
    - ¿El D1 está en castellano?
    - no leo portugués, ¿podré con D3?
    - Lengua original del documento D6
  obtener_licencia:
    - ¿Puedo reutilizar D4 con fines comerciales?
    - derechos de autor de D2
    - ¿D1 es Creative Commons?
    - ¿Me dejan fotocopiar y repartir el D7 en clase?
    - ¿Bajo qué términos de uso está D5?
  obtener_tipo:
    - ¿D6 es una tesis o un artículo?
    - No sé si D5 es crónica o novela
    - Dime si D4 es un libro, un artículo o qué
  obtener_signatura:
    - ¿En qué estantería encuentro D3?
    - ¿Con qué código pido el D1 en el mostrador?
    - Necesito la referencia topográfica de D6
    - ¿Dónde está colocado D4 en la sala?
  obtener_temas:
    - ¿Qué palabras clave tiene D4?
    - tags de D1
    - ¿Qué descriptores le pusieron a D3?
  obtener_extension:
    - ¿Cuántas palabras tiene D7?
    - longitud de D5
    - ¿Me da tiempo a leer D1 en diez minutos o es muy extenso?
    - Dime la extensión del documento D6

precedents:
  - request: Autor y fecha de publicación del D6
    calls:
      - name: obtener_autor
      - name: obtener_anio
  - request: Del D3 dime en qué idioma está y si puedo republicarlo
    calls:
      - name: obtener_idioma
      - name: obtener_licencia
  - request: Resérvame un vuelo a Punta Arenas

learnt_from: [002ee77cc39fecd0, 004d42a6bbe5b53e, 012367a2489001ce, 01e92ed934236b4d, 030a622362deef5e, 03166c245e0a523a, 042b4b575d42a92f, 0568ed41a91e0c9a, 063c7ca292fb0f40, 06619e189d24afad, 0744dba3e07a0541, 0760c4a2f327ef4d, 07c4a84474b4f67d, 0b76c2347fe19024, 0d9c0c6401526f93, 0de95d34ac387d14, 0ef0955ae3d854e9, 0fddb5a2bd0496fe, 1134abd5045b0f22, 115bbc8d9bfcb620, 13b245c8726b8465, 13c911c2c010a2f6, 14ba6e7827bea3e5, 14cc857a4b292b80, 15774e136c9c9403, 1671b0ded8a92d40, 172cfdeda83ca089, 1a4651facf44a59f, 1bafd959e63ee281, 1cd56be480acdf63, 1f232ac894dd1c91, 1f5db4874d577aaa, 2186c702adbf5cea, 21a85c26711bfa47, 21ae837df7585611, 21b6fb665f38da1c, 22d74717f26728f9, 2320ae1a9ebc1795, 232f60d04a405318, 246f99386315da02, 2647a8d25d06c4cc, 2648021dfeb89e73, 2719c15c65a3fbfb, 2722c119aed05af1, 2c4b5b92155918b0, 2c7bf7f11349d87c, 2dceb931eae7c14d, 2e43bb15b213b878, 2eb79e9776886748, 2f1c7e0e7392793c, 33bb330c163467db, 34a3c94fa936ffce, 359a0f4e719c5ff5, 363fd43fd2a92395, 374a06eef16560aa, 38db24c7c122a567, 38ee2a096f142992, 3a1770723a8bc3a6, 3a986f0ab17a062e, 3c3a044d021219c9, 3cbbb82714b1f86d, 3cdb4517876f4391, 3dde78aba7036401, 3e875ca18bc69c10, 3ed4a88792066460, 403c61132130bf88, 40f6db26d4129c7d, 42d8239acc3a0d7f, 43592ad8586f7d87, 436149367705fe52, 437ed5895c055e4a, 4404f185c8e3bd4d, 454201a50a5cff5e, 4923ad6e7bad7878, 4963f9e06b43826b, 4a07070912ee9198, 4b8841e9d64cb2c9, 4c64d015e8fbdcf8, 4c92880828cf3506, 4dd2295ce2079e4d, 4ed39dd8c220e308, 4eddb6bd22510887, 4f4df61fe76d519b, 4f5e98aa2471e8f9, 4f6bf64848336b99, 4f89af73f8a3fd58, 4fad632abfb8547d, 5122cc9fb78b662f, 51da173fc2926df7, 5227040b6b72865f, 529a303a32ae23b8, 5473930151841ec9, 551933f76bc5f017, 55ae5e999a9e6275, 563ee6f2ea64226c, 56fa0cfc884bd495, 578d75cf8f359cc1, 5853ec7062d14c29, 58833c461a29197f, 59f4d3235a1ca731, 5a1ab4d61a179dce, 5a53afc3eb05da9a, 5b0e57956dc0e23b, 5b5465ae08826e20, 5c8ee692d2d97753, 5ea5b4b7b1547b42, 6128feef4031b26e, 64274890d3229bd2, 6570867cfcd96ae5, 669849afd94e3bd2, 68b7b35c4364d4b3, 69902f751300210f, 6a7439e622ec8402, 6a8ebc41aad8b7e0, 6ab852e5af1380ad, 6c1e9e34caa9bbba, 6c5b5a000aff20df, 6d3407bafb9993d2, 6d4e0bbf2d982a06, 6d8aa39f05b47d14, 6e11e1f6399b042a, 6e2d463be4c1b0ed, 6ff862ceaceee624, 70d935fabf4077c1, 70f27743413292e3, 73d48d811af007a4, 73effa1587b59539, 7476893bf5737491, 763b1224edf864ea, 765b8bba0acd66ab, 7662a2c7e9c51ed3, 771383c813342437, 7750f7c5773de7ad, 77d947d9735fffb3, 78c50e65ba2d0706, 78fcc69af09e3b93, 7b6b65a5e0b1f20c, 7b99cdf4b28fc0cb, 7bea27c3cf687743, 7bfa3c6a3cfe9b07, 7d3661c7196d638b, 7e5ebd704f88bc23, 7e9b242c27b0c78a, 7ebdbddac8d7943b, 7f0766e28017ceb0, 7f5a27e7c205381d, 7fb0778d4e6a6074, 7fbc3967e983ea0e, 80a90cf1e99e3573, 83093531afe14896, 847722b5d34035c0, 851462095431d4aa, 8570f8d77dd83183, 869a16c74d868638, 869edf6d6fa7f877, 876c8cf852e37c0c, 88713a115e9c7c5e, 88e28b08a628ec2c, 88fd1d21de30b334, 89286a769ebc9013, 89686af2b1a7ea8a, 8a15826bfe40962e, 8a3fa9ceb1d9a05a, 8b089778ace33ae6, 8b9f838ba35b0ceb, 8bfab5ff799068a1, 8d44495981a5bf83, 8efe028e9c537c70, 8f04398f6b1515f3, 8f626ac3ec015cd3, 90523f25dd6b3ce7, 909f839700439857, 90f5273c6678fe00, 9189f3e1815fb6b5, 9309d6852f20abf9, 95ae281809249912, 965eb2f5c7014a4b, 967bba691bb1ca6f, 96d2a20a74bbba62, 96d40705cdeb5ae0, 96d75919e2c4297b, 9785c10f2abe187e, 97fdf4a45c2b8b63, 98112089aca4529d, 98f206b5a5a323e9, 990dba6486453f89, 99abd6c98f69b3f5, 9a829fc12a71368f, 9c4a12dfc502bb6c, 9dac1226ef05cf88, 9f32727ad7aaa526, a1590a97b5886bf1, a171517e0c624c0d, a24bde7acd8ee5a5, a2c4e0c3ee117bde, a3c69d3f00eb43f4, a59ccf6c417f80ee, a6505e141338cae6, a8609133fe8c4b9c, a9d31212ce10d892, a9fee3c44b3587a8, abc993d82bf1f96d, abe78c311f8f6d94, ac328ca640ca2e1b, ad0e27cdb0c0f851, ad8324e3c2869457, adb72eed265fd947, adf3a3634c64efd5, b12af9da400ebd00, b1e5bcd4ddc74914, b85c16fcc9e8183c, e7531878eab251c3]

fingerprints:
  buscar: {source: tools, risk: read, interface: i87d9d99de, spec: saef33c3b4}
  leer: {source: tools, risk: read, interface: i16b488a78, spec: s70c7f3877}
  escribir_seccion: {source: tools, risk: write, interface: i9fa296121, spec: s83b8f5986}
  buscar_por_titulo: {source: tools, risk: read, interface: i4d8eae80e, spec: sf46e08d88}
  buscar_por_autor: {source: tools, risk: read, interface: ifa9680d61, spec: sfaddf244a}
  buscar_por_anio: {source: tools, risk: read, interface: i6a1f39634, spec: s482829c57}
  buscar_por_tema: {source: tools, risk: read, interface: ide4583cda, spec: sb981083c5}
  buscar_por_lugar: {source: tools, risk: read, interface: i7df1db85e, spec: sb6b5bb5a5}
  buscar_por_personaje: {source: tools, risk: read, interface: i8609c35be, spec: s159d1eb04}
  buscar_por_tipo: {source: tools, risk: read, interface: ifb9ef0c05, spec: s29cf7f003}
  buscar_por_editorial: {source: tools, risk: read, interface: ied75cad91, spec: s08271f92f}
  buscar_por_frase: {source: tools, risk: read, interface: i393a877cd, spec: s1a82de4e1}
  leer_resumen: {source: tools, risk: read, interface: i16b488a78, spec: s4836b9858}
  leer_introduccion: {source: tools, risk: read, interface: i16b488a78, spec: s531e09895}
  leer_conclusion: {source: tools, risk: read, interface: i16b488a78, spec: s494e8c11b}
  leer_capitulo: {source: tools, risk: read, interface: id6217fea0, spec: sd8efbf75c}
  leer_parrafo: {source: tools, risk: read, interface: id6217fea0, spec: s4a0fdf617}
  leer_indice: {source: tools, risk: read, interface: i16b488a78, spec: s279376797}
  leer_notas: {source: tools, risk: read, interface: i16b488a78, spec: s4df07a079}
  leer_bibliografia: {source: tools, risk: read, interface: i16b488a78, spec: s7954c57e9}
  leer_cronologia: {source: tools, risk: read, interface: i16b488a78, spec: s09d5ada63}
  agregar_titulo: {source: tools, risk: write, interface: i9cb4cad89, spec: s76a764e85}
  agregar_subtitulo: {source: tools, risk: write, interface: i9cb4cad89, spec: s4dd387a20}
  agregar_parrafo: {source: tools, risk: write, interface: i9cb4cad89, spec: sa7193bbf9}
  agregar_vineta: {source: tools, risk: write, interface: i9cb4cad89, spec: sfaa0cdee3}
  agregar_cita: {source: tools, risk: write, interface: id8fcb5744, spec: s3279e39a4}
  agregar_nota: {source: tools, risk: write, interface: i9cb4cad89, spec: s387260e94}
  agregar_referencia: {source: tools, risk: write, interface: ieb32083e3, spec: s15babdc1b}
  agregar_enlace: {source: tools, risk: write, interface: i5758460fe, spec: s19a64e7a4}
  agregar_imagen: {source: tools, risk: write, interface: i5758460fe, spec: se15d1c442}
  obtener_titulo: {source: tools, risk: read, interface: i16b488a78, spec: seeeaeb477}
  obtener_autor: {source: tools, risk: read, interface: i16b488a78, spec: sea3af1247}
  obtener_anio: {source: tools, risk: read, interface: i16b488a78, spec: s6969623e9}
  obtener_editorial: {source: tools, risk: read, interface: i16b488a78, spec: s16999d7bb}
  obtener_idioma: {source: tools, risk: read, interface: i16b488a78, spec: sf65ccd85d}
  obtener_licencia: {source: tools, risk: read, interface: i16b488a78, spec: sef99760dd}
  obtener_tipo: {source: tools, risk: read, interface: i16b488a78, spec: sad33635ce}
  obtener_signatura: {source: tools, risk: read, interface: i16b488a78, spec: sb03617676}
  obtener_temas: {source: tools, risk: read, interface: i16b488a78, spec: s36629a916}
  obtener_extension: {source: tools, risk: read, interface: i16b488a78, spec: s635697ba0}
